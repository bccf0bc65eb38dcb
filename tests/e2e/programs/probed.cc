/* Calls each function a known number of times. */
#include <vector>

#define APART __attribute__((noinline))

static volatile int sink;

namespace shop
{
struct Basket {
    APART static void add(int item)
    {
        sink = item;
    }
    APART static void add_many(int item)
    {
        sink = 2 * item;
    }
};

template <typename T> struct Shelf {
    APART static void put(T item)
    {
        sink = 3 * static_cast<int>(item);
    }
};
} // namespace shop

extern "C" APART void sql_run_query(int number)
{
    sink = 0x12345678;
    if (number % 4 == 0)
        sink = sink + number; // the line that runs for a quarter of the calls
}

int main()
{
    std::vector<int> items;
    for (int i = 0; i < 100; i++) {
        shop::Basket::add(i);
        shop::Basket::add_many(i);
        shop::Shelf<int>::put(i);
        shop::Shelf<char>::put(static_cast<char>(i));
        sql_run_query(i);
        items.push_back(i);
    }
    return 0;
}
