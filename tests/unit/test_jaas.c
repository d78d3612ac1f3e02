#include "base/buf.h"
#include "login/jaas.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MODULE "org.apache.zookeeper.server.auth.DigestLoginModule required "
#define SERVER(options) "Server {\n" MODULE "\n" options "\n};\n"
#define KERBEROS "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab=\"${home}/k\";"

#define PROPERTIES "pw=old\0pw=s3\0pwd=other\0"

static const struct jaas_source source = {
    "/absent/jaas.conf", "Server", {(const uint8_t *)PROPERTIES, sizeof PROPERTIES - 1}};

static void files_as_people_write_them_give_their_users(void **state)
{
    (void)state;
    static const struct {
        const char *text, *users;
    } cases[] = {
        {SERVER("user_a=\"x\"\nuser_b = \"y\";"), "a=x b=y "},
        {"\xef\xbb\xbfServer {\r\n" MODULE "\r\n user_a=x\r\n;\r\n};\r\n", "a=x "},
        {"Server{" MODULE "user_a=\"x\"user_b='y'}", "a=x b=y "},
        {"// one\rServer /* two\n} */ {" MODULE "# user_b=y\n user_a=x// three\n;};", "a=x "},
        {SERVER("user_a=\"// ;} /* '#\" user_b=#y;"), "a=// ;} /* '# b=#y "},
        {SERVER("user_a=\"\\\"\\\\\\t\\q\\101\\351\\477\";"), "a=\"\\\tqAé'7 "},
        {SERVER("user_zoë.b-c=\"pa$$ {ß}\";"), "zoë.b-c=pa$$ {ß} "},
        {SERVER("username=\"u\" password=\"p\" user_a=x;"), "a=x "},
        {SERVER("user_a=x; a.PlainLoginModule OPTIONAL user_b=y;"), "a=x b=y "},
        {"Client {" KERBEROS "}; QuorumServer {" MODULE "user_q=z;};" SERVER("user_a=x;"), "a=x "},
        {SERVER("user_a=\"${pw}${/}x${pw}\" user_b=\"${pw\";"), "a=s3/xs3 b=${pw "},
        {SERVER(";"), ""},
        {"Client {" MODULE "username=a password=x;};", "no section"},
        {"", "no section"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct jaas jaas;
        struct error err = {0};
        jaas_parse(slice_of_text(cases[i].text), &source, &jaas, &err);
        assert_string_equal(err.text, "");
        struct buf users = {0};
        buf_printf(&users, "%s", jaas.has_section ? "" : "no section");
        for (size_t j = 0; j < jaas.user_count; j++) {
            buf_printf(&users, "%s=%s ", jaas.users[j].name, jaas.users[j].password);
        }
        assert_string_equal(users.data, cases[i].users);
        buf_free(&users);
        jaas_free(&jaas);
    }
}

static void mistakes_give_the_line_and_no_password(void **state)
{
    (void)state;
    static const struct {
        const char *text, *complaint;
    } cases[] = {
        {"\r\n\r\nServer {\r\n" KERBEROS "};", "line 4: ${...} names a property"},
        {SERVER("user_a=\"hunter2;"), "line 3: a quote is not closed"},
        {"Server {" MODULE "user_a=\"hunter2\\", "line 1: a quote is not closed"},
        {SERVER("user_a=x hunter2;"), "line 3: expected = after"},
        {SERVER("user_a=x;hunter2;"), "line 3: expected required"},
        {SERVER("user_a=x;\nuser_b=hunter2;"), "line 4: an option outside a login module"},
        {SERVER("user_a=x/hunter2;"), "line 3: a value with a / needs quotes"},
        {SERVER("user_a=“hunter2”;"), "line 3: a typographic quote"},
        {SERVER("user_a=\"${hunter2}\";"), "line 3: ${...}"},
        {SERVER("user_a=;"), "line 3: expected a value"},
        {SERVER("user_a=\"\";"), "line 3: a user needs a name and a password"},
        {SERVER("user_=hunter2;"), "line 3: a user needs a name and a password"},
        {SERVER("user_a=\"x\\0hunter2\";"), "line 3: a user needs a name and a password"},
        {SERVER("user_a=x;") SERVER("user_b=y;"), "line 5: a second Server section"},
        {"Server {\n" MODULE "user_a=hunter2;\n", "line 3: expected the class of a login module, or }"},
        {"Server {" MODULE "user_a=hunter2", "line 1: expected an option or ;"},
        {"\n/* hunter2\n\n", "line 2: this comment is never closed"},
        {"hunter2\n", "line 2: expected {"},
        {SERVER(";") "};", "line 5: expected the name of a section"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct jaas jaas;
        struct error err = {0};
        int code = jaas_parse(slice_of_text(cases[i].text), &source, &jaas, &err);
        if (code == 0 || strstr(err.text, cases[i].complaint) != err.text || strstr(err.text, "hunter2")) {
            fail_msg("expected \"%s\", got \"%s\"", cases[i].complaint, err.text);
        }
        assert_int_equal(jaas.user_count, 0);
    }
}

static void a_login_is_a_password_or_the_first_kerberos_module(void **state)
{
    (void)state;
    struct jaas jaas;
    struct error err;
    assert_int_equal(
        jaas_parse(SLICE_LITERAL(SERVER("username=a password=\"${pw}\";")), &source, &jaas, &err), 0);
    assert_false(jaas.uses_kerberos);
    assert_string_equal(jaas.username, "a");
    assert_string_equal(jaas.password, "s3");
    jaas_free(&jaas);

    const char *text =
        SERVER(";\nKrb5LoginModule required useKeyTab=\"TRUE\" useTicketCache=no keyTab=\"/${pw}\"\n"
               "principal=\"zk/h@R\" user_a=x; Krb5LoginModule optional principal=other;");
    assert_int_equal(jaas_parse(slice_of_text(text), &source, &jaas, &err), 0);
    assert_true(jaas.uses_kerberos && jaas.kerberos.use_keytab && !jaas.kerberos.use_ticket_cache);
    assert_string_equal(jaas.kerberos.keytab, "/s3");
    assert_string_equal(jaas.kerberos.principal, "zk/h@R");
    assert_int_equal(jaas.line, 4);
    assert_int_equal(jaas.user_count, 0);
    jaas_free(&jaas);
}

static void unreadable_files_are_named(void **state)
{
    (void)state;
    struct jaas jaas;
    struct error err;
    assert_int_not_equal(jaas_read(&source, &jaas, &err), 0);
    assert_string_equal(err.text, "JAAS file /absent/jaas.conf: open: No such file or directory");
    assert_int_not_equal(jaas_parse(SLICE_LITERAL("\xff\xfeS\0"), &source, &jaas, &err), 0);
    assert_non_null(strstr(err.text, "UTF-16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_as_people_write_them_give_their_users),
        cmocka_unit_test(mistakes_give_the_line_and_no_password),
        cmocka_unit_test(a_login_is_a_password_or_the_first_kerberos_module),
        cmocka_unit_test(unreadable_files_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
