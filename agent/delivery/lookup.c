/* The outbox's lookups. */
#include <stdio.h>

#include "agent/delivery/spool.h"

struct lookup *lookup_start(struct outbox *outbox, struct text key)
{
    struct lookup *lookup = budget_alloc(outbox->budget, sizeof *lookup);
    lookup->outbox = outbox;
    lookup->texts.budget = outbox->budget;
    snprintf(lookup->key, sizeof lookup->key, "%.*s", TEXT_ARGS(key));
    *array_push(outbox->budget, &outbox->lookups) = lookup;
    outbox_wake(outbox);
    return lookup;
}

static struct text keep_text(struct buffer *texts, struct text text)
{
    struct text kept = {buffer_reserve(texts, text.length), text.length};
    buffer_append(texts, text.bytes, text.length);
    return kept;
}

void outbox_answer(struct outbox *outbox, const struct found *found)
{
    array_each (each, &outbox->lookups) {
        struct lookup *lookup = *each;
        if (lookup->is_answered || !lookup->is_asked || !text_is(found->key, lookup->key))
            continue;
        buffer_reserve(&lookup->texts, found->stream.length + found->position.length + found->note.length);
        lookup->found = *found;
        lookup->found.key = text_of(lookup->key);
        lookup->found.stream = keep_text(&lookup->texts, found->stream);
        lookup->found.position = keep_text(&lookup->texts, found->position);
        lookup->found.note = keep_text(&lookup->texts, found->note);
        lookup->is_answered = true;
    }
}

bool lookup_answer(const struct lookup *lookup, struct found *found)
{
    *found = lookup->found;
    return lookup->is_answered || lookup->outbox->deliver || lookup->outbox->has_given_up;
}

void lookup_end(struct lookup *lookup)
{
    if (!lookup)
        return;
    struct outbox *outbox = lookup->outbox;
    array_each (each, &outbox->lookups)
        if (*each == lookup)
            *each = outbox->lookups.items[--outbox->lookups.count];
    buffer_free(&lookup->texts);
    budget_free(outbox->budget, lookup);
}
