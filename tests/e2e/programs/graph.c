/* graph ROUNDS: a known call graph, with every kind of frame that a compiler makes. The functions
 * are short, so that much of the time goes to prologues and epilogues. It needs no C library. */
#include <stdarg.h>

#define KEEP __attribute__((noinline, used))

static volatile int sink;
static volatile int one = 1;

KEEP static int leaf(int n)
{
    for (int i = one; i > 0; i--)
        sink = n;
    return sink;
}

/* It saves registers, but makes no call. */
KEEP static int crowded_leaf(int n)
{
    int a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink, i = sink;
    for (int left = one; left > 0; left--)
        sink = a, sink = b, sink = c, sink = d, sink = e, sink = f, sink = g, sink = h, sink = i;
    return n + a * b + c * d + e * f + g * h + i;
}

/* Only one of its paths has a frame. */
KEEP static int shrink_wrapped(int n)
{
    if (n & 1)
        return sink;
    return leaf(n) + leaf(n + 1);
}

KEEP static int variadic(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    int sum = 0;
    while (count-- > 0)
        sum += leaf(va_arg(arguments, int));
    va_end(arguments);
    return sum;
}

/* Too large for one instruction to make. */
KEEP static int large_frame(int n)
{
    volatile char room[5000];
    room[n & 1023] = 1;
    return leaf(n) + room[n & 1023];
}

KEEP static int growing_frame(int n)
{
    volatile char *room = __builtin_alloca(16 + (n & 63));
    room[0] = 1;
    return leaf(n) + room[0];
}

KEEP static int floating(int n)
{
    double kept = n * 1.5;
    double more = kept * leaf(n);
    return (int)(kept + more * leaf(n));
}

KEEP static int chooser(int n)
{
    switch (n & 7) {
    case 0:
        return leaf(n) + 3;
    case 1:
        return leaf(n + 2) * 5;
    case 2:
        return crowded_leaf(n) - 7;
    case 3:
        return leaf(9) ^ n;
    case 4:
        return sink;
    case 5:
        return crowded_leaf(n * 3) + 1;
    default:
        return leaf(n) - n;
    }
}

KEEP static int recursive(int depth)
{
    sink = depth > 0 ? recursive(depth - 1) : leaf(depth);
    return sink;
}

/* Only these two can stand right under round_of without its calling them. */
KEEP static int pointed_leaf(int n)
{
    return sink + n;
}

KEEP static int last_leaf(int n)
{
    return sink - n;
}

static int (*volatile pointer)(int) = pointed_leaf;

KEEP static int tail_caller(int n)
{
    return last_leaf(leaf(n));
}

KEEP static int indirect_tail_caller(int n)
{
    return pointer(n + 1);
}

KEEP static void round_of(int n)
{
    sink = shrink_wrapped(n) + variadic(2, n, n) + large_frame(n) + growing_frame(n) + floating(n) +
           chooser(n) + recursive(2) + tail_caller(n) + indirect_tail_caller(n) + pointer(n);
}

_Noreturn void _exit(int status);

/* It has no epilogue, and what follows the call to it belongs elsewhere. */
KEEP static _Noreturn void never_returns(int rounds)
{
    for (int n = 0; n < rounds; n++)
        round_of(n);
    _exit(0);
}

int main(int argc, char *argv[])
{
    int rounds = 0;
    for (const char *digit = argc > 1 ? argv[1] : ""; *digit; digit++)
        rounds = 10 * rounds + (*digit - '0');
    if (rounds > 0)
        never_returns(rounds);
    return 2;
}
