/* The test's environment says how to log in, and as whom the server then knows us. */
#include "scenario.h"

#include <stdlib.h>

static pdk_options with_login(pdk_options options)
{
    options.sasl_user = getenv("SASL_USER");
    options.sasl_password = getenv("SASL_PASSWORD");
    options.kerberos_principal = getenv("KERBEROS_PRINCIPAL");
    options.kerberos_keytab = getenv("KERBEROS_KEYTAB");
    options.server_principal = getenv("SERVER_PRINCIPAL");
    return options;
}

static void login_outlasts_the_connection(pdk_client *anonymous)
{
    pdk_client *client = connect_with(with_login(proxied_options()));
    pdk_op create = pdk_op_of(PDK_OP_CREATE, "/mine");
    create.acl = &(pdk_acl){PDK_PERM_ALL, "sasl", getenv("IDENTITY")};
    create.acl_count = 1;
    OK(run_op(client, create));
    GIVES(PDK_NO_AUTH, pdk_get(anonymous, "/mine", NULL, SOON, NULL));

    struct diary *states = diary_listen(client, "connected");
    struct diary *events = diary_watch(client);
    int64_t session_id = pdk_session_id(client);
    OK(pdk_get(client, "/mine", events->watcher, SOON, NULL));
    ask("proxy.cut_reply(Op.sasl) and proxy.cut()"); /* The next login is cut short too. */
    HEARS(states, "suspended");
    OK(pdk_get(client, "/mine", NULL, SOON, NULL));
    HEARS(states, "reconnected");
    CHECK(pdk_session_id(client) == session_id);
    change(client, "/mine");
    HEARS(events, "changed /mine");
    diary_free(events);
    diary_free(states);
    pdk_close(client);
}

static void failed_login_is_no_connection(pdk_client *anonymous)
{
    pdk_options options = with_login(direct_options());
    options.sasl_password = "wrong-secret";
    pdk_client *client;
    OK(pdk_open(&options, &client));
    pdk_op create = pdk_op_of(PDK_OP_CREATE, "/never");
    OK(pdk_submit(client, &create, SOON, NULL, NULL));
    GIVES(PDK_AUTH_FAILED, pdk_wait_connected(client, SOON));
    SAYS("could not log in");
    CHECK(pdk_session_state(client) == PDK_STATE_AUTH_FAILED);
    pdk_close(client);
    GIVES(PDK_NO_NODE, pdk_get(anonymous, "/never", NULL, SOON, NULL));

    options.kerberos = true;
    GIVES(PDK_INVALID, pdk_open(&options, &client));
    SAYS("choose one");
    options.kerberos = false;
    options.sasl_password = NULL;
    GIVES(PDK_INVALID, pdk_open(&options, &client));
    SAYS("needs a username and a password");
}

const struct scenario login_scenarios[] = {
    {"login_outlasts_the_connection", login_outlasts_the_connection},
    {"failed_login_is_no_connection", failed_login_is_no_connection},
    {0},
};
