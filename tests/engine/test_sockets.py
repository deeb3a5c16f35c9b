import errno
import gc
import os
import random
import socket

import pytest

from miniray._io.reader import DescriptorReader, Reader
from miniray._io.writer import Writer
from miniray._wire import messages
from miniray._wire.framing import ProtocolError, pack, pack_plain

FRAMES = [(0, 2**63, b"\xc1" * 40, None), (), ("\ud800", ((1, b""), -1.5))]


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        far.setblocking(False)
        yield near, far


def deliver(writer, reader):
    while not writer.flush():
        reader.read()
    reader.read_all()
    return reader.take()


@pytest.mark.parametrize("kind", [Reader, DescriptorReader])
def test_any_split_of_the_bytes_gives_the_same_frames(ends, kind):
    data, reader = b"".join(map(pack, FRAMES)), kind(ends[1])
    splits = [(data[:cut], data[cut:]) for cut in range(1, len(data))]
    for pieces in *splits, [bytes([byte]) for byte in data]:
        for piece in pieces:
            ends[0].send(piece)
            reader.read()
        assert reader.take() == FRAMES
        assert not reader.ended
    ends[0].send(data[:-1])
    ends[0].close()
    reader.read_all()
    assert reader.take() == FRAMES[:-1]
    assert reader.ended


@pytest.mark.parametrize("garbage", [b"\xc1", b"\xa2\xff\xff", b"\x81\x80\x00", b"\x91" * 5000])
def test_garbage_is_a_protocol_error(ends, garbage):
    ends[0].send(garbage)
    with pytest.raises(ProtocolError):
        Reader(ends[1]).read()


@pytest.mark.parametrize("frame", [7, (), ("Unknown", 0, ()), ("Release", 0, (1, 2))])
def test_a_frame_that_is_no_message_is_a_protocol_error(frame):
    with pytest.raises(ProtocolError):
        messages.decode(frame)


def test_a_backlog_keeps_its_order_and_its_descriptors(ends):
    rng, requests = random.Random(0), []
    writer, reader = Writer(ends[0], lambda: requests.append(1)), DescriptorReader(ends[1])
    frames = [(i, bytes(rng.choice([0, 10, 1000, 70_000]))) for i in range(300)]
    for frame in frames:
        if frame[0] % 100 == 99:
            reading, writing = os.pipe()
            os.write(writing, b"%d" % frame[0])
            writer.send_with_descriptors(pack(frame), [reading, writing])
        else:
            writer.send(pack(frame))
    assert requests
    assert deliver(writer, reader) == frames
    for expected in b"99", b"199", b"299":
        reading, writing = reader.take_descriptors(2)
        os.close(writing)
        with open(reading, "rb") as pipe:
            assert pipe.read() == expected


def test_an_interrupted_request_to_flush_is_made_again(ends):
    requests = []

    def on_backlog():
        requests.append(1)
        if len(requests) == 1:
            raise KeyboardInterrupt

    writer, frames = Writer(ends[0], on_backlog), [(bytes(2**21),), (1,), (2,)]
    with pytest.raises(KeyboardInterrupt):
        writer.send(pack(frames[0]))
    for frame in frames[1:]:
        writer.send(pack(frame))
    assert len(requests) == 2
    assert deliver(writer, Reader(ends[1])) == frames


def test_frames_for_a_closed_socket_are_dropped(ends):
    ends[1].close()
    writer = Writer(ends[0], lambda: None)
    writer.send(pack((1,)))
    assert writer.flush()


@pytest.mark.parametrize(
    ("encode", "frame"),
    [(pack_plain, (1, b"x", [("a", None)])), (pack, (1, messages.Release(messages.Release([2]))))],
)
def test_a_finalizer_may_pack_in_the_middle_of_packing(encode, frame):
    expected, threshold = encode(frame), gc.get_threshold()
    gc.callbacks.append(lambda *_: encode(frame))
    gc.set_threshold(1)
    try:
        packed = {encode(frame) for _ in range(20)}
    finally:
        gc.set_threshold(*threshold)
        gc.callbacks.pop()
    assert packed == {expected}


def test_descriptors_outlast_emsgsize_and_stay_open_until_their_receipt(ends):
    class LikeMacOS(socket.socket):
        refusals = 2

        def sendmsg(self, *arguments):
            self.refusals -= 1
            if self.refusals >= 0:
                raise OSError(errno.EMSGSIZE, "Message too long")
            return super().sendmsg(*arguments)

    with LikeMacOS(fileno=os.dup(ends[0].fileno())) as near:
        writer, reader = Writer(near, lambda: None), DescriptorReader(ends[1])
        writer.awaits_receipts = True
        sent = os.open(os.devnull, os.O_RDONLY)
        writer.send_with_descriptors(pack((1,)), [sent])
        assert deliver(writer, reader) == [(1,)]
        [received] = reader.take_descriptors(1)
        assert os.path.sameopenfile(sent, received)
        os.close(received)
        writer.note_receipt()
        with pytest.raises(OSError, match="Bad file"):
            os.fstat(sent)
