#include "base/text.h"
#include "unit.h"

#include <locale.h>
#include <wchar.h>

static const char *cleaned(const char *bytes, size_t capacity)
{
    static char text[64];
    size_t length = nb_text_clean(bytes, strlen(bytes), text, capacity);
    assert_int_equal(length, strlen(text));
    return text;
}

TEST(text_is_kept_and_the_rest_is_spelled_out)
{
    assert_string_equal(cleaned("a \xc3\xa9\xe2\x82\xac\xf0\x9f\x90\x9d", 64), "a é€🐝");
    assert_string_equal(cleaned("\n\x1b\x7f", 64), "\\x0a\\x1b\\x7f");
    assert_string_equal(cleaned("\xc2\x9b", 64), "\\xc2\\x9b");          /* a C1 control */
    assert_string_equal(cleaned("\xc0\xaf", 64), "\\xc0\\xaf");          /* overlong */
    assert_string_equal(cleaned("\xed\xa0\x80", 64), "\\xed\\xa0\\x80"); /* a surrogate */
    assert_string_equal(cleaned("\xe2\x80\xa8", 64), "\\xe2\\x80\\xa8"); /* a line separator */
    assert_string_equal(cleaned("ab\xe2\x82", 64), "ab\\xe2\\x82");      /* cut short */
}

TEST(a_cut_shows_and_falls_between_characters)
{
    assert_string_equal(cleaned("1234567", 8), "1234567");
    assert_string_equal(cleaned("12345678", 8), "1234...");
    assert_string_equal(cleaned("123€456", 8), "123...");
}

TEST(a_cut_name_ends_in_a_hash_of_all_of_it)
{
    char text[16];
    assert_int_equal(nb_text_hash(NB_TEXT_HASH_START, "foobar", 6), 0xbf9cf968); /* FNV-1a's own */
    nb_text_clean_name("123456789012345", 15, text, sizeof(text));
    assert_string_equal(text, "123456789012345");
    nb_text_clean_name_start("123€567890123456", 18, 0xabc, text, sizeof(text));
    assert_string_equal(text, "123...00000abc");
}

TEST(any_bytes_become_what_the_c_library_takes_for_utf8)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (int round = 0; round < 20000; round++) {
        char bytes[12] = "";
        for (size_t i = 0; i + 1 < sizeof(bytes); i++)
            bytes[i] = (char)(pick(2) ? 0x80 + pick(64) : 1 + pick(255));
        size_t capacity = 8 + pick(56);
        const char *text = cleaned(bytes, capacity);
        assert_true(strlen(text) < capacity && nb_text_is_clean(text));
        assert_int_not_equal(mbstowcs(NULL, text, 0), (size_t)-1);
    }
}

TEST(numbers_stop_at_their_end_and_do_not_wrap)
{
    uint64_t value;
    const char *at = "fF-";
    assert_true(nb_text_number(&at, 16, &value));
    assert_int_equal(value, 255);
    assert_false(nb_text_number(&at, 16, &value));
    assert_true(nb_text_number(&(const char *){"18446744073709551615"}, 10, &value));
    assert_false(nb_text_number(&(const char *){"18446744073709551616"}, 10, &value));
}

RUN(T(text_is_kept_and_the_rest_is_spelled_out), T(a_cut_shows_and_falls_between_characters),
    T(any_bytes_become_what_the_c_library_takes_for_utf8),
    T(a_cut_name_ends_in_a_hash_of_all_of_it), T(numbers_stop_at_their_end_and_do_not_wrap))
