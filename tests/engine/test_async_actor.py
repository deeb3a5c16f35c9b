import miniray as ray


def test_replies_beyond_the_socket_s_buffer_all_arrive():
    @ray.remote
    class Source:
        async def block(self, i):
            return bytes([i % 256]) * 90_000

    with ray.init(num_cpus=1):
        source = Source.remote()
        blocks = ray.get([source.block.remote(i) for i in range(300)])
    assert blocks == [bytes([i % 256]) * 90_000 for i in range(300)]
