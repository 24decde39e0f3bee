#include "proto/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

void json_write_string(FILE *file, struct text text)
{
    putc_unlocked('"', file);
    while (text.length) {
        uint32_t character = (unsigned char)text.bytes[0];
        if (character >= ' ' && character <= '~' && character != '"' && character != '\\') {
            putc_unlocked((char)character, file);
            text = text_skip(text, 1);
            continue;
        }
        size_t length = character < 0x80 ? 1 : text_decode(text, &character);
        if (length == 0)
            fputs("\\ufffd", file);
        else if (character == '"' || character == '\\')
            fprintf(file, "\\%c", (char)character);
        else if (character_is_control(character))
            fprintf(file, "\\u%04" PRIx32, character);
        else
            for (size_t i = 0; i < length; i++)
                putc_unlocked(text.bytes[i], file);
        text = text_skip(text, MAX(length, 1));
    }
    putc_unlocked('"', file);
}

static void write_double(FILE *file, double value)
{
    char digits[32];
    int precision = DBL_DIG;
    do
        snprintf(digits, sizeof digits, "%.*g", precision, value);
    while (precision++ < DBL_DECIMAL_DIG && strtod(digits, NULL) != value);
    fputs(digits, file);
    if (!strpbrk(digits, ".e"))
        fputs(".0", file);
}

bool json_write_number(FILE *file, const msgpack_object *value)
{
    char digits[WIDE_DIGITS_SIZE];
    if (!isfinite(as_double(value)))
        return false;
    if (value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64)
        write_double(file, as_double(value));
    else if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        fprintf(file, "%" PRId64, as_int(value, 0));
    else
        fputs_unlocked(wide_format(as_wide(value), digits), file);
    return true;
}

void json_write_value(FILE *file, const msgpack_object *value)
{
    switch (value->type) {
    case MSGPACK_OBJECT_MAP:
        putc_unlocked('{', file);
        each_entry (entry, value) {
            if (entry != entry_at(value, 0))
                putc_unlocked(',', file);
            json_write_string(file, as_text(&entry->key));
            putc_unlocked(':', file);
            json_write_value(file, &entry->val);
        }
        putc_unlocked('}', file);
        break;
    case MSGPACK_OBJECT_ARRAY:
        putc_unlocked('[', file);
        for (size_t i = 0; i < item_count(value); i++) {
            if (i)
                putc_unlocked(',', file);
            json_write_value(file, item_at(value, i));
        }
        putc_unlocked(']', file);
        break;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        json_write_string(file, as_text(value));
        break;
    case MSGPACK_OBJECT_BOOLEAN:
        fputs(as_bool(value) ? "true" : "false", file);
        break;
    default:
        if (!json_write_number(file, value))
            fputs("null", file);
    }
}

void json_write_line(FILE *file, const msgpack_object *document)
{
    json_write_value(file, document);
    putc_unlocked('\n', file);
}
