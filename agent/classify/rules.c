#include "agent/classify/rules.h"

#include "agent/classify/categories.h"

struct rule {
    enum category category;
    bool is_for_module;
    const char *pattern;
};

static bool parse_rule(const char *words, struct rule *rule)
{
    static const char module[] = "=module:", symbol[] = "=symbol:";
    struct text name = {words, strcspn(words, "=")}, rest = text_of(words + name.length);
    rule->category = 0;
    while (rule->category < CATEGORY_COUNT && !text_is(name, category_names[rule->category]))
        rule->category++;
    rule->is_for_module = text_starts_with(rest, module);
    rule->pattern = text_skip(rest, rule->is_for_module ? strlen(module) : strlen(symbol)).bytes;
    return rule->category < CATEGORY_COUNT && (rule->is_for_module || text_starts_with(rest, symbol)) && *rule->pattern;
}

const char *rule_check(const char *words)
{
    return parse_rule(words, &(struct rule){0})
               ? NULL
               : "CATEGORY=module:PATTERN or CATEGORY=symbol:PATTERN, for a category among app, math, memory, string, "
                 "io, system, other, openmp, mpi, pthread and gpu";
}

enum category rules_category(struct word_list rules, const struct site *site)
{
    for (size_t i = 0; i < rules.count && !text_is(site->name, OTHER_SITE_NAME); i++) {
        struct rule rule;
        if (!parse_rule(rules.items[i], &rule))
            continue;
        const char *const patterns[] = {rule.pattern, NULL};
        struct category_rule matcher = {rule.category, rule.is_for_module ? patterns : NULL,
                                        rule.is_for_module ? NULL : patterns};
        if (category_rules_match(&matcher, 1, site->module, site->name))
            return rule.category;
    }
    return site->category;
}
