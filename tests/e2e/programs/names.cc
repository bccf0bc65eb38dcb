#include "burn.h"

namespace outer
{
template <typename T, int N> struct Widget {
    KEEP void operator()(const T &ms)
    {
        burn(ms * N);
    }
};
} // namespace outer

int main(int argc, char **)
{
    outer::Widget<long, 3>()(100L * argc);
    return 0;
}
