"""Python whose stacks are known: modem.py SECONDS SHAPE... Each shape runs for so long."""

import os
import sys
import time

SECONDS = float(sys.argv[1])


def spin(rounds):
    total = 0
    for number in range(rounds):
        total += number * number % 7  # the hot line
    return total


def repeat(work):
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        work()


class Modem:
    def poll(self):
        return spin(60_000)  # the call in poll

    def parse(self):
        return sorted(range(30), key=self.weigh)

    def weigh(self, item):
        return spin(1000) + item

    def log(self):
        return spin(10_000)

    def step(self):
        self.poll()
        self.parse()
        self.log()


def split():
    repeat(Modem().step)


def tiny(number):
    return number + 1


def many_calls():
    for number in range(3000):
        tiny(number)
    sum(map(tiny, range(3000)))
    Point(1)


class Point:
    def __init__(self, x):
        self.x = spin(1000) + x


def calls():
    repeat(many_calls)


def produce():
    for _ in range(100):
        yield spin(200)


def relay():
    yield from produce()


def consume():
    for _ in relay():
        pass
    return sum(produce())


def generators():
    repeat(consume)


def sort_often():
    return sorted(range(3000), key=tiny)


def callbacks():
    repeat(sort_often)


def innermost():
    while True:
        try:
            yield
        except KeyError:
            spin(20_000)


def middle():
    yield from innermost()


def outermost():
    yield from middle()


def throw():
    generator = outermost()
    next(generator)
    generator.throw(KeyError())


def throws():
    repeat(throw)


def start_thread():
    import _thread

    _thread.start_new_thread(int, ())
    spin(20_000)


def starts():
    repeat(start_thread)


def red():
    repeat(Modem().poll)


def green():
    repeat(compress)


def compress():
    import zlib

    return zlib.compress(bytes(range(256)) * 4000)  # without the interpreter's lock


def threads():
    import threading

    started = [threading.Thread(target=it) for it in (red, green)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


async def fetch():
    return spin(20_000)


async def serve():
    import asyncio

    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        await fetch()
        await asyncio.sleep(0)


def coroutines():
    import asyncio

    asyncio.run(serve())


def child():
    repeat(Modem().poll)
    os._exit(0)


def forks():
    if os.fork() == 0:
        child()
    os.wait()


def größe():
    return 测量()


def 测量():
    return 𠮷()


def 𠮷():
    return spin(20_000)


def scripts():
    repeat(größe)


def descend(depth):
    return descend(depth - 1) if depth else repeat(Modem().poll)


def deep():
    descend(120)


def too_deep():
    descend(200)


def make(name):
    """The new function's code object mostly gets the address of the last one's."""
    scope = {"spin": spin}
    exec(compile(f"def {name}():\n    return spin(5000)", f"{name}.py", "exec"), scope)
    return scope.pop(name)


def odd():
    make("one")()


def even():
    make("two")()


def alternate():
    odd()
    even()


def reuse():
    repeat(alternate)


def nap():
    time.sleep(0.01)


def hoard():
    return bytearray(1 << 20)


def ask():
    return os.getppid()


def probes():
    spin(300_000)  # gives the profiler time to find the interpreter
    kept = []
    for _ in range(20):
        nap()
        kept.append(hoard())
        ask()
    os._exit(0)


def main():
    for shape in sys.argv[2:]:
        globals()[shape]()


main()
