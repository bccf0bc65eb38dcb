#include "render/formats.h"
#include "unit.h"

static struct nb_call_tree *itself(void *tree, enum nb_type type)
{
    (void)type;
    return tree;
}

static const char *rendered(nb_renderer *render)
{
    struct nb_call_tree tree;
    struct nb_arena arena = test_arena(64 * NB_KIB);
    const struct nb_call_tree_name path[] = {{"thread", NB_FUNCTION_GROUP, 0, 0},
                                             {"f<a;b>", NB_FUNCTION_NATIVE, 0, 0},
                                             {"f<a;b>", NB_FUNCTION_NATIVE, 0, 0},
                                             {"read", NB_FUNCTION_KERNEL, 0, 0}};
    nb_call_tree_init(&tree, &arena);
    nb_call_tree_add(&tree, path, 4, 3);
    nb_call_tree_add(&tree, path, 2, 1);

    static char text[32 * NB_KIB];
    struct nb_writer writer = nb_writer_over(memset(text, 0, sizeof(text)), sizeof(text) - 1);
    render(&(struct nb_view){"a & b", 99, .types = 1, itself, &tree, NULL}, &writer);
    assert_false(writer.failed);
    return text;
}

TEST(folded)
{
    assert_string_equal(rendered(nb_render_folded),
                        "thread;f<a:b> 1\nthread;f<a:b>;f<a:b>;read_[k] 3\n");
}

TEST(top_counts_a_recursive_function_once)
{
    assert_string_equal(rendered(nb_render_top), "   self   total  samples  function\n"
                                                 "  75.0%   75.0%        3  read_[k]\n"
                                                 "  25.0%  100.0%        1  f<a;b>\n");
}

TEST(svg)
{
    const char *text = rendered(nb_render_svg);
    assert_contains(text, ">a &#38; b<");
    assert_contains(text, "<title>f&#60;a;b&#62; (3 samples, 75.00%)</title>"
                          "<rect x=\"10.00\" y=\"109\" width=\"885.00\"");
}

RUN(T(folded), T(top_counts_a_recursive_function_once), T(svg))
