#include "aggregator/snapshot/page.h"

#include <assert.h>

#include "base/clock.h"

enum { ROW_SIZE_MIN = 100 };

void page_open_list(struct page *page, const char *name)
{
    assert(page->list_count < LIST_COUNT_MAX);
    size_t length = page->packer->out->length;
    page->list_end = length + (page->end - MIN(length, page->end)) / 2;
    page->lists[page->list_count].name = name;
    pack_array(page->packer, name);
}

size_t page_row_limit(const struct page *page)
{
    size_t length = page->packer->out->length,
           fitting = (page->list_end - MIN(length, page->list_end)) / ROW_SIZE_MIN + 1;
    const struct query *query = page->rollup->query;
    bool is_uncut = text_contains(query->uncut, text_of(page->lists[page->list_count].name));
    return query->top && !is_uncut ? MIN(query->top, fitting) : fitting;
}

bool page_has_room(const struct page *page)
{
    return page->packer->out->length < page->list_end;
}

void page_close_list(struct page *page, size_t omitted)
{
    page->lists[page->list_count++].omitted = omitted;
    pack_end(page->packer);
}

static bool has_cpu_times(const struct page *page)
{
    return page->rollup->is_time && page->rollup->is_weighed;
}

void page_time(struct page *page, const char *key, struct wide weight)
{
    if (has_cpu_times(page))
        pack_wide(page->packer, key, weight);
    else
        pack_nil(page->packer, key);
}

void page_estimated_time(struct page *page, const char *key, double weight)
{
    pack_rounded(page->packer, key, has_cpu_times(page) ? weight : NAN);
}

void page_gpu_time(struct page *page, const char *key, const struct device_work *work, struct wide time_ns)
{
    if (wide_is_zero(work->timed_calls) && !wide_is_zero(work->calls))
        pack_nil(page->packer, key);
    else
        pack_wide(page->packer, key, time_ns);
}

void page_usage(struct page *page, struct usage usage)
{
    pack_wide(page->packer, "weight", usage.weight);
    page_time(page, "cpu_ns", usage.weight);
    if (page->rollup->is_focused)
        return;
    page_time(page, "useful_ns", usage.useful);
    page_time(page, "wait_ns", usage_wait(usage));
}

void page_rank(struct page *page, bool has_rank, uint32_t rank)
{
    pack_rounded(page->packer, "rank", has_rank ? (double)rank : NAN);
}

void page_thread_identity(struct page *page, size_t place)
{
    const struct rollup *rollup = page->rollup;
    const struct thread_entry *thread = rollup_thread(rollup, place);
    pack_string(page->packer, "node", rollup->nodes.items[rollup->threads.items[place].node].node->name);
    page_rank(page, thread->has_rank, thread->rank);
    pack_rounded(page->packer, "pid", thread->pid ? (double)thread->pid : NAN);
    pack_rounded(page->packer, "tid", thread_is_pool(thread) ? NAN : (double)thread->tid);
    pack_string(page->packer, "name", thread->name);
}

void page_instant(struct page *page, const char *key, int64_t job_time_ns)
{
    pack_double(page->packer, key, unix_seconds(page->rollup->job->origin_ns + job_time_ns));
}
