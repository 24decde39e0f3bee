#include "agent/classify/naming.h"

#include "agent/classify/categories.h"
#include "base/map.h"

/* From the C++ runtime, whose header is not for C. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
char *__cxa_demangle(const char *mangled, char *output, size_t *length, int *status);

enum { SPELLINGS_MAX = 16384 }; /* then they are forgotten, and learnt again as they come */

struct naming {
    struct budget *budget;
    struct map spellings; /* from the hash of a name as it was written to a place in `keys` */
    ARRAY(uint64_t) keys;
    struct buffer name;
    uint64_t module_hash; /* of the latest function's */
    const struct category_rule *module_rule;
};

static struct text without_suffix(struct text text, const char *suffix)
{
    return text_ends_with(text, suffix) ? text_head(text, text.length - strlen(suffix)) : text;
}

static struct text without_trailing_spaces(struct text text)
{
    while (text_ends_with(text, " "))
        text.length--;
    return text;
}

struct text module_short_name(struct text path)
{
    size_t start = path.length;
    while (start > 0 && path.bytes[start - 1] != '/' && path.bytes[start - 1] != '\\')
        start--;
    return without_suffix(text_skip(path, start), " (deleted)");
}

void demangle(struct text symbol, struct buffer *name)
{
    if (text_starts_with(symbol, "_Z")) {
        char *mangled = text_copy(name->budget, symbol);
        size_t length = strcspn(mangled, "@");
        mangled[length] = '\0';
        char *plain = __cxa_demangle(mangled, NULL, NULL, NULL);
        if (plain) {
            buffer_append(name, plain, strlen(plain));
            symbol = text_skip(symbol, length);
        }
        free(plain);
        budget_free(name->budget, mangled);
    }
    buffer_append(name, symbol.bytes, symbol.length);
}

struct naming *naming_create(struct budget *budget)
{
    struct naming *naming = budget_alloc(budget, sizeof *naming);
    naming->budget = naming->spellings.budget = naming->name.budget = budget;
    return naming;
}

void naming_destroy(struct naming *naming)
{
    if (!naming)
        return;
    map_free(&naming->spellings);
    array_free(naming->budget, &naming->keys);
    buffer_free(&naming->name);
    budget_free(naming->budget, naming);
}

static struct text plain_name(struct naming *naming, struct text symbol)
{
    naming->name.length = 0;
    demangle(symbol.length ? symbol : TEXT(UNNAMED_SITE_NAME), &naming->name);
    return buffer_text(&naming->name);
}

struct site naming_describe_function(struct naming *naming, struct text module, struct text symbol)
{
    struct site site = {.kind = SITE_FUNCTION, .name = plain_name(naming, symbol), .module = module_short_name(module)};
    uint64_t module_hash = text_hash(site.module, 0);
    if (module_hash != naming->module_hash)
        naming->module_rule = category_rule_of_module(site.module);
    naming->module_hash = module_hash;
    site.category = category_of_function(naming->module_rule, site.name);
    return site;
}

static struct site describe_kernel(struct naming *naming, struct text raw_name)
{
    /* How profilers mark that the symbol is the kernel's descriptor. */
    static const char *const suffixes[] = {" [clone .kd]", " (.kd)", ".kd"};
    struct text symbol = without_trailing_spaces(raw_name);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        symbol = without_suffix(symbol, suffixes[i]);
    struct text name = plain_name(naming, without_trailing_spaces(symbol));
    return (struct site){.kind = SITE_KERNEL, .category = category_of_kernel(name), .name = name};
}

static bool recall(const struct naming *naming, const struct batcher *batcher, uint64_t spelling, uint32_t *id)
{
    uint32_t index = map_get(&naming->spellings, spelling);
    return index != MAP_ABSENT && batcher_find_site(batcher, naming->keys.items[index], id);
}

static uint32_t learn(struct naming *naming, struct batcher *batcher, uint64_t spelling, struct site site)
{
    site.key = site_default_key(&site);
    if (map_get(&naming->spellings, spelling) == MAP_ABSENT) {
        if (naming->keys.count == SPELLINGS_MAX) {
            map_free(&naming->spellings);
            naming->keys.count = 0;
        }
        map_put(&naming->spellings, spelling, (uint32_t)naming->keys.count);
        *array_push(naming->budget, &naming->keys) = site.key;
    }
    return batcher_site(batcher, &site);
}

uint32_t naming_function(struct naming *naming, struct batcher *batcher, struct text module, struct text symbol)
{
    uint64_t spelling = text_hash(symbol, text_hash(module, SITE_FUNCTION));
    uint32_t id;
    if (recall(naming, batcher, spelling, &id))
        return id;
    return learn(naming, batcher, spelling, naming_describe_function(naming, module, symbol));
}

uint32_t naming_kernel(struct naming *naming, struct batcher *batcher, struct text raw_name)
{
    uint64_t spelling = text_hash(raw_name, SITE_KERNEL);
    uint32_t id;
    if (recall(naming, batcher, spelling, &id))
        return id;
    return learn(naming, batcher, spelling, describe_kernel(naming, raw_name));
}
