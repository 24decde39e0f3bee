#include <poll.h>
#include <sys/wait.h>

#include "agent/shm/bell.h"
#include "agent/shm/segment.h"
#include "tests/helpers/testing.h"

static bool has_rung(const struct bell *bell, int timeout_ms)
{
    return poll(&(struct pollfd){bell_descriptor(bell), POLLIN}, 1, timeout_ms) == 1;
}

static void use_library_in_child(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(execl("/proc/self/exe", "unit_bell", "writer", NULL));
    int status;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void the_first_writer_of_a_segment_rings_and_no_later_one(void **state)
{
    (void)state;
    struct segment_address address;
    uint32_t ring_count;
    assert_int_equal(segment_offer(&address, &(struct error){{0}}), 0);
    struct segment *segment = segment_attach(address, &ring_count);
    struct bell *bell = bell_create(NULL);
    segment->bell = bell_id(bell) + 1;
    assert_false(has_rung(bell, 20));

    /* The listener may not have begun to wait. */
    for (int tries = 0; tries < 30 && !has_rung(bell, tries ? 1000 : 0); tries++) {
        segment->has_writers = false;
        use_library_in_child();
    }
    assert_true(has_rung(bell, 0));

    bell_clear(bell);
    use_library_in_child();
    assert_false(has_rung(bell, 20));
    bell_destroy(bell);
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        return !perfweir_is_monitored();
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_first_writer_of_a_segment_rings_and_no_later_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
