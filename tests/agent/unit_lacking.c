/* A build without an optional library. The two functions here take the place of agent/readers/formats.c. */
#include <errno.h>

#include "agent/files/head.h"
#include "tests/helpers/testing.h"

const struct format *format_find(const struct preview *preview)
{
    static const struct format format = {.title = "a database", .lacks = "its library"};
    (void)preview;
    return &format;
}

void format_list(struct buffer *list)
{
    (void)list;
}

TEST(a_format_without_a_reader_is_refused_with_what_it_needs)
{
    struct head head = {0};
    struct error error;
    assert_int_equal(head_find_format(&head, "", TEXT(""), true, &error), -ENOTSUP);
    assert_non_null(strstr(error.text, "with its library"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_format_without_a_reader_is_refused_with_what_it_needs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
