"""Running a program under chosen schedules. Nothing here is imported until somebody explores.

The words that these modules use:

- A *job* is a piece of work: the test, a call or a thread. (Elsewhere it is a driver's work.)
- A *strand* is a thread that runs only in its turn. A *lane* holds the strands of a worker's calls.
- A *move* is something that can happen next, such as a call's start or its reply.
- A *switch* is a point at which a strand lets others run.
- A *chore* is the runtime's own work, such as handling a message. No schedule orders it.
- The *world* knows who waits for what, and hands out the turns.
- A *schedule* picks each move. Its *plan* is enough to repeat it, and a *token* spells the plan.
- A run *escapes* when the explorer loses control of it. It then goes on as in local mode.

Begin with `schedule.py` and `world.py`. `search.py` has the loop over many schedules.
"""
