#include "report/redact/secrets.h"
#include "unit.h"

/* The words are separated by |. */
static void assert_masked(const char *command, const char *expected)
{
    struct arena arena = {0};
    const char *words[16];
    size_t count = 0;
    for (char *rest = arena_strdup(&arena, command); rest;)
        words[count++] = strsep(&rest, "|");
    mask_secrets(words, count, &arena);
    AUTO_TEXT struct text joined = {0};
    for (size_t i = 0; i < count; i++)
        text_printf(&joined, "%s%s", i ? "|" : "", words[i]);
    assert_string_equal(text_string(&joined), expected);
    arena_free(&arena);
}

static void assert_kept(const char *command)
{
    assert_masked(command, command);
}

UNIT_TEST(options_properties_and_assignments)
{
    assert_masked("app|--password=x|--port=1", "app|--password=***|--port=1");
    assert_masked("app|--password=two words", "app|--password=***");
    assert_masked("app|--token|-x|file", "app|--token|***|file");
    assert_masked("java|-Dstore.secret=x|-Dssl.keyStorePassword=y",
                  "java|-Dstore.secret=***|-Dssl.keyStorePassword=***");
    assert_masked("env|API_KEY=x|PGPASSWORD=y|MYSQL_PWD=z|app",
                  "env|API_KEY=***|PGPASSWORD=***|MYSQL_PWD=***|app");
    assert_masked("redis-server|--requirepass|x|--masterauth|y",
                  "redis-server|--requirepass|***|--masterauth|***");
    assert_masked("helm|--set|db.password=x", "helm|--set|db.password=***");
    assert_masked("app|--env=SECRET_KEY_BASE=x", "app|--env=SECRET_KEY_BASE=***");
}

UNIT_TEST(addresses)
{
    assert_masked("app|postgres://ann:x@db:5432/shop", "app|postgres://ann:***@db:5432/shop");
    assert_masked("app|--url=redis://:p@ss/w@cache", "app|--url=redis://:***@cache");
    assert_masked("app|amqp://a%40b:12x@mq", "app|amqp://a%40b:***@mq");
    assert_masked("app|jdbc:mysql://db/shop?user=a&password=x&ssl=1",
                  "app|jdbc:mysql://db/shop?user=a&password=***&ssl=1");
    assert_masked("app|ann:x@tcp(db)/shop", "app|ann:***@tcp(db)/shop");
    assert_masked("app|Server=db;Pwd=x;Uid=a", "app|Server=db;Pwd=***;Uid=a");
    assert_masked("psql|host=db password='a b' user=c", "psql|host=db password=*** user=c");
}

UNIT_TEST(a_command_inside_one_argument)
{
    assert_masked("sh|-c|API_KEY=x app --token y --fast",
                  "sh|-c|API_KEY=*** app --token *** --fast");
    assert_masked("worker --password \"a b\" [idle]", "worker --password *** [idle]");
    assert_masked("curl|-H|Authorization: Bearer x", "curl|-H|Authorization: ***");
    assert_masked("app|{\"token\": \"a,b\",\"n\":1}", "app|{\"token\": ***,\"n\":1}");
}

UNIT_TEST(what_is_no_secret)
{
    assert_kept("app|--password-file=/etc/pw|--keyfile|k.pem|--no-password|shop");
    assert_kept("app|--auth|--port|1|--max-tokens=5|--tokenizer|bpe|--keyboard=us");
    assert_kept("app|https://example.org:8443/a@b|ssh://git@example.org/x|image:1@sha256:ab");
    assert_kept("grep|password|/etc/passwd|--password=|--token");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_properties_and_assignments),
        cmocka_unit_test(addresses),
        cmocka_unit_test(a_command_inside_one_argument),
        cmocka_unit_test(what_is_no_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
