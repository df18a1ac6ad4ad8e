#include "report/redact/secrets.h"

#include <ctype.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define NAME_CHARACTERS LETTERS DIGITS "_.-"
#define BLANKS " \t\n"
#define LONGEST_NAME 256

/* "-Dstore.keyPassword" becomes "-dstore-key-password-". */
static void split_into_words(const char *name, size_t length, char words[2 * LONGEST_NAME + 3])
{
    *words++ = '-';
    for (size_t i = 0; i < length; i++) {
        unsigned char character = (unsigned char)name[i];
        if (i && isupper(character) && islower((unsigned char)name[i - 1]))
            *words++ = '-';
        *words++ = isalpha(character) ? (char)tolower(character) : '-';
    }
    memcpy(words, "-", sizeof("-"));
}

static bool names_a_secret(const char *name, size_t length)
{
    char words[2 * LONGEST_NAME + 3];
    size_t skipped = length - MIN(length, LONGEST_NAME);
    split_into_words(name + skipped, length - skipped, words);
    bool tells_where = string_matches(
        words, LIST("*file-", "*path-", "*-dir-", "*-stdin-", "*-no-*", "*-bypass-", "*-compass-"));
    return !tells_where &&
           string_matches(words, LIST("*password*", "*passwd*", "*passphrase*", "*secret*",
                                      "*credential*", "*token-*", "*pass-", "*pwd-", "*-pw-",
                                      "*key-", "*auth-", "*authorization-", "*cookie-", "*-sig-"));
}

/* As a shell would end it, or else at one of `ends`. */
static size_t value_length(const char *value, const char *ends)
{
    char quote = 0;
    const char *at = value;
    for (; *at && (quote || !(strchr(BLANKS, *at) || strchr(ends, *at))); at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return (size_t)(at - value);
}

/* A part of an argument. It is empty if there is nothing to mask. */
struct secret {
    const char *start;
    size_t length;
};

/* `after` follows the name of a secret, and `before` is the character that precedes the name. */
static struct secret value_after(const char *after, char before, bool is_option)
{
    const char *blank_end = after + strspn(after, BLANKS);
    if (*after == '=') {
        const char *ends = before == '?' || before == '&' ? "&" : before == ';' ? ";" : "";
        return (struct secret){after + 1, value_length(after + 1, ends)};
    }
    if (is_option && blank_end > after && !starts_with(blank_end, "--"))
        return (struct secret){blank_end, value_length(blank_end, "")};
    // A key in JSON, or a header.
    if (starts_with(after, "\":")) {
        const char *value = after + 2 + strspn(after + 2, BLANKS);
        return (struct secret){value, value_length(value, ",}")};
    }
    if (starts_with(after, ": "))
        return (struct secret){after + 2, strcspn(after + 2, "\"'\n")};
    return (struct secret){0};
}

/* `after` follows a name. In "://user:password@host", and in Go's "user:password@tcp(host)". */
static struct secret password_after(const char *after, bool follows_scheme)
{
    if (*after != ':' || starts_with(after, "://"))
        return (struct secret){0};
    const char *password = after + 1;
    const char *host = memrchr(password, '@', strcspn(password, BLANKS));
    size_t digits = strspn(password, DIGITS);
    bool is_port = digits && strchr("/?,", password[digits]);
    if (!host || is_port || !(follows_scheme || string_matches(host, LIST("@tcp(*", "@unix(*"))))
        return (struct secret){0};
    return (struct secret){password, (size_t)(host - password)};
}

static struct secret next_secret(const char *word, const char *from, bool is_command)
{
    for (const char *at = from; *at;) {
        bool follows_scheme = at - word >= 3 && starts_with(at - 3, "://");
        size_t length = follows_scheme ? strcspn(at, ":/" BLANKS) : strspn(at, NAME_CHARACTERS);
        struct secret secret = password_after(at + length, follows_scheme);
        if (secret.length)
            return secret;
        length = strspn(at, NAME_CHARACTERS);
        if (length && names_a_secret(at, length))
            secret = value_after(at + length, at > word ? at[-1] : '\0', *at == '-');
        // An argument that is one assignment has had its quotes taken off.
        if (secret.start && at == word && !is_command && at[length] == '=')
            secret.length = strlen(secret.start);
        if (secret.length)
            return secret;
        at += MAX(length, 1);
    }
    return (struct secret){0};
}

static const char *mask_inside(const char *word, bool is_command, struct arena *arena)
{
    AUTO_TEXT struct text masked = {0};
    const char *rest = word;
    for (struct secret secret; (secret = next_secret(word, rest, is_command)).length;) {
        text_add_bytes(&masked, rest, (size_t)(secret.start - rest));
        text_add(&masked, SECRET_MASK);
        rest = secret.start + secret.length;
    }
    return rest == word ? word : arena_printf(arena, "%s%s", masked.bytes, rest);
}

static bool is_secret_option(const char *word)
{
    return *word == '-' && !word[strspn(word, NAME_CHARACTERS)] &&
           names_a_secret(word, strlen(word));
}

void mask_secrets(const char **words, size_t count, struct arena *arena)
{
    // Backwards, so that the word before is still as it was.
    for (size_t i = count; i-- > 0;) {
        bool is_command = i == 0 || string_matches(words[i - 1], LIST("-c", "-?c", "-??c"));
        bool is_value = i > 0 && is_secret_option(words[i - 1]) && !starts_with(words[i], "--");
        words[i] = is_value ? SECRET_MASK : mask_inside(words[i], is_command, arena);
    }
}
