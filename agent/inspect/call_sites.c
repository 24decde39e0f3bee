#include "agent/inspect/call_sites.h"

#include "agent/classify/call_names.h"
#include "agent/inspect/helper_process.h"
#include "base/clock.h"
#include "base/keyed.h"

#define CALLS_SIZE_MAX (512 * KIB) /* past it, new calls get no line until the known ones can be forgotten */

/* Starting the helper costs as much as thousands of samples, so new calls gather until they have this much CPU time, or
 * have waited. The wait grows fourfold each time, since the calls that a job shows late are rare ones. */
#define GATHERED_WEIGHT_NS (SECOND_NS / 2)
#define GATHERING_MIN_NS (4 * SECOND_NS)
#define GATHERING_MAX_NS (300 * SECOND_NS)

/* One call instruction, and one function that it has been seen to reach. Until the helper has answered, its time goes
 * to a site of its own without a line, which the aggregator then merges into the true one. */
struct known_call {
    uint64_t key; /* of the site without a line */
    struct question question;
    struct module *module; /* held until the helper is asked */
    bool is_done;

    enum category category;
    bool is_named;
    char *name, *caller, *module_name, *source;
};

struct call_sites {
    struct budget *budget, call_budget;
    struct batcher *batcher;
    KEYED(struct known_call *) known;
    size_t queued_count; /* of those that hold their module */
    uint64_t queued_weight;
    int64_t due_ns; /* when the queue goes to the helper */
    int64_t gathering_ns;

    struct helper_process helper;
    struct known_call *asked[QUESTIONS_MAX];
    size_t asked_count;
};

struct call_sites *call_sites_create(struct budget *budget, struct batcher *batcher, int poller)
{
    struct call_sites *calls = budget_alloc(budget, sizeof *calls);
    *calls = (struct call_sites){budget, {.parent = budget}, batcher, .known.indices.budget = &calls->call_budget};
    calls->helper = helper_process_make(budget, poller, "call sites will have no lines");
    return calls;
}

static struct call call_of(const struct known_call *known)
{
    return (struct call){.category = known->category,
                         .name = text_of(known->name),
                         .caller = text_of(known->caller),
                         .module = text_of(known->module_name),
                         .key = known->is_done ? 0 : known->key};
}

static void release_module(struct call_sites *calls, struct known_call *known)
{
    if (!known->module)
        return;
    module_release(known->module);
    known->module = NULL;
    calls->queued_count--;
}

static void finish(struct call_sites *calls, struct known_call *known)
{
    release_module(calls, known);
    if (known->is_done)
        return;
    known->is_done = true;
    struct call call = call_of(known);
    uint32_t site = call_site(calls->batcher, &call, text_of(known->source));
    if (site != SITE_NONE)
        batcher_merge_site(calls->batcher, known->key, site);
}

static struct known_call *learn_call(struct call_sites *calls, const struct call *call, struct module *module,
                                     const struct question *question)
{
    struct budget *budget = &calls->call_budget;
    struct known_call *known = budget_alloc(budget, sizeof *known);
    *known = (struct known_call){.question = *question,
                                 .module = module,
                                 .category = call->category,
                                 .is_named = call->is_named,
                                 .name = text_copy(budget, call->name),
                                 .caller = text_copy(budget, text_head(call->caller, LABEL_LENGTH_MAX)),
                                 .module_name = text_copy(budget, call->module)};
    module_hold(module);
    if (calls->queued_count++ == 0) {
        calls->queued_weight = 0;
        calls->gathering_ns = MIN(MAX(4 * calls->gathering_ns, GATHERING_MIN_NS), GATHERING_MAX_NS);
        calls->due_ns = clock_monotonic_ns() + calls->gathering_ns;
    }
    return known;
}

uint32_t call_sites_add(struct call_sites *calls, const struct call *call, struct module *module, uint64_t offset,
                        uint32_t thread, uint64_t weight)
{
    struct question question = {.is_call = true, .call = offset};
    /* Every shell and launcher sleeps, and none has lines that are worth a start of the helper. */
    bool can_ask = HAVE_LOOPS && module_function(module, offset, &question.function) &&
                   !(call->sleep && module_is_systems(module));
    uint64_t key = text_hash(call->name, (question.function.file + offset) * CATEGORY_COUNT + call->category);
    struct known_call **known = can_ask ? keyed_find(&calls->known, key) : NULL;
    if (can_ask && !known && calls->call_budget.used < CALLS_SIZE_MAX) {
        struct known_call *learnt = learn_call(calls, call, module, &question);
        learnt->key = key;
        *(known = keyed_add(&calls->known, key)) = learnt;
    }
    if (known && (*known)->module && (calls->queued_weight += weight) >= GATHERED_WEIGHT_NS)
        calls->due_ns = 0;
    struct call recorded = known ? call_of(*known) : *call;
    recorded.sleep = call->sleep;
    return call_record(calls->batcher, &recorded, text_of(known ? (*known)->source : NULL), thread, weight);
}

static void replace(struct call_sites *calls, char **string, struct text text)
{
    if (!text.length)
        return;
    budget_free(&calls->call_budget, *string);
    *string = text_copy(&calls->call_budget, text);
}

/* Whether one of an answer's calls enters the runtime that the samples were in. */
static bool enters_runtime(const struct known_call *known, const msgpack_object *call, struct call_name *name)
{
    return call_name_find(as_text(field(call, "callee")), true, name) && name->category == known->category;
}

/* The only one of the callee's jumps that can have led into the runtime; NULL if none or several can. */
static const msgpack_object *find_jump(const struct known_call *known, const msgpack_object *list)
{
    const msgpack_object *found = NULL;
    for (size_t i = 1; i < item_count(list); i++) {
        const msgpack_object *jump = item_at(list, i);
        struct call_name name;
        if (!enters_runtime(known, jump, &name) || (known->is_named && strcmp(name.text, known->name) != 0))
            continue;
        if (found && !(text_equals(as_text(field(found, "source")), as_text(field(jump, "source"))) &&
                       text_equals(as_text(field(found, "callee")), as_text(field(jump, "callee")))))
            return NULL;
        found = jump;
    }
    return found;
}

static void apply_answer(void *context, size_t index, const msgpack_object *answer)
{
    struct call_sites *calls = context;
    struct known_call *known = calls->asked[index];
    const msgpack_object *list = field(answer, "calls"), *call = item_at(list, 0), *jump;
    struct call_name name;
    if (!enters_runtime(known, call, &name) && (jump = find_jump(known, list)))
        call = jump;
    if (enters_runtime(known, call, &name))
        replace(calls, &known->name, text_of(name.text));
    replace(calls, &known->caller, as_text(field(call, "caller")));
    replace(calls, &known->source, as_text(field(call, "source")));
    finish(calls, known);
}

/* Stops the helper. Unanswered calls get no line. */
static void end_request(struct call_sites *calls)
{
    helper_process_stop(&calls->helper);
    while (calls->asked_count)
        finish(calls, calls->asked[--calls->asked_count]);
}

/* Asks about the first call in the queue, and others of the same file. */
static void begin_request(struct call_sites *calls)
{
    struct question questions[QUESTIONS_MAX];
    array_each (each, &calls->known) {
        struct known_call *known = *each;
        if (known->module && calls->asked_count < QUESTIONS_MAX &&
            (!calls->asked_count || known->module == calls->asked[0]->module)) {
            questions[calls->asked_count] = known->question;
            calls->asked[calls->asked_count++] = known;
        }
    }
    struct module_file file = module_file_of(calls->asked[0]->module);
    if (!helper_process_start(&calls->helper, &file, questions, calls->asked_count))
        end_request(calls);
    for (size_t i = 0; i < calls->asked_count; i++)
        release_module(calls, calls->asked[i]);
}

static void forget_calls(struct call_sites *calls)
{
    array_each (each, &calls->known) {
        struct known_call *known = *each;
        finish(calls, known);
        void *parts[] = {known->name, known->caller, known->module_name, known->source, known};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            budget_free(&calls->call_budget, parts[i]);
    }
    keyed_free(&calls->known);
}

void call_sites_advance(struct call_sites *calls)
{
    if (calls->helper.pid && !helper_process_read(&calls->helper, apply_answer, calls))
        end_request(calls);
    while (!calls->helper.pid && calls->queued_count && clock_monotonic_ns() >= calls->due_ns)
        begin_request(calls);
    if (!calls->helper.pid && !calls->queued_count && calls->call_budget.used >= CALLS_SIZE_MAX)
        forget_calls(calls);
}

void call_sites_destroy(struct call_sites *calls, int64_t timeout_ns)
{
    if (!calls)
        return;
    int64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
    calls->due_ns = 0;
    do
        call_sites_advance(calls);
    while (helper_process_wait(&calls->helper, deadline_ns));
    end_request(calls);
    forget_calls(calls);
    budget_free(calls->budget, calls);
}
