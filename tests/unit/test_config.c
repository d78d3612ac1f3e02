#include "base/log.h"
#include "config/record.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define ALONE "dataDir=/d\nclientPort=2181\n"
#define THREE "server.1=a:2888:3888\nserver.2=b:2888:3888\nserver.3=c:2888:3888\n"
#define STORES(prefix) prefix ".keyStore.location=/k\n" prefix ".trustStore.location=/t\n"
#define REQUIRE "sessionRequireClientSASLAuth"
#define JAAS "java.security.auth.login.config=/j\n"
#define FLAGS(text) .variables = {"JVMFLAGS=" text}

struct files {
    const char *zoo_cfg, *myid, *dynamic, *arguments, *options, *start_script;
    char *variables[4], *before_scripts[2];
};

struct example {
    struct files files;
    const char *expected;
};

struct outcome {
    struct config *config;
    struct error err;
    struct buf warnings, settings;
};

static int read_from_memory(void *arg, const char *path, struct buf *text, struct error *err)
{
    const struct files *files = arg;
    const char *found = strcmp(path, "zoo.cfg") == 0   ? files->zoo_cfg
                        : strcmp(path, "/d/myid") == 0 ? files->myid
                        : strcmp(path, "args") == 0    ? files->arguments
                        : strcmp(path, "options") == 0 ? files->options
                        : strstr(path, "/bin/")        ? files->start_script
                                                       : files->dynamic;
    buf_put_slice(text, slice_of_text(found));
    return found ? 0 : error_set(err, ENOENT, "%s", path);
}

static void collect(void *arg, enum log_level level, const char *line)
{
    assert_int_equal(level, LOG_LEVEL_WARN);
    buf_printf(arg, "%s\n", line);
}

static struct outcome load(struct files files)
{
    struct outcome outcome = {0};
    struct config_inputs inputs = {.path = files.zoo_cfg ? "zoo.cfg" : NULL,
                                   .variables = files.variables,
                                   .variables_before_scripts = files.before_scripts,
                                   .read = read_from_memory,
                                   .arg = &files};
    buf_printf(&outcome.warnings, "%s", "");
    buf_printf(&outcome.settings, "\n");
    log_redirect(collect, &outcome.warnings);
    outcome.config = config_build(&inputs, &outcome.err);
    log_redirect(NULL, NULL);
    if (outcome.config) {
        config_format(outcome.config, &outcome.settings);
    }
    return outcome;
}

static struct outcome load_valid(struct files files)
{
    struct outcome outcome = load(files);
    if (!outcome.config) {
        fail_msg("%s\nwas refused: %s", files.zoo_cfg, outcome.err.text);
        abort();
    }
    return outcome;
}

static void release(struct outcome *outcome)
{
    config_free(outcome->config);
    buf_free(&outcome->warnings);
    buf_free(&outcome->settings);
}

static void assert_holds(const void *text, const char *expected)
{
    if (!strstr(text, expected)) {
        fail_msg("\"%s\" is not in:\n%s", expected, (const char *)text);
    }
}

static void every_way_of_writing_gives_the_same_settings(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "tickTime = 2000 \n dataDir : /my data\t\nclientPort 2181",
        "tickTime=2000\r\ndataDir=/my data\r\nclientPort=2181\r\n",
        "tickTime=2000\rdataDir=/my data\rclientPort=2181\r",
        "\ufefftickTime=2000\ndataDir=/my data\nclientPort=2181\n",
        "\ufeff# comment\nTICKTIME=2000\ndatadir=/my data\nClientPort=2181\n",
        "# \xd0\xc4\xcc\xf8 caf\xe9 \\u \\\ntickTime=2000\n! another\n\n \t\ndataDir=/my "
        "data\nclientPort=2181\n",
        "tickTime=2000 # ms\ndataDir=/my data\nclientPort=2181#\xb6\xcb\xbf\xda\n",
        "tickTime=20\\\n   00\ndata\\u0044ir=/my\\ d\\\r\n  ata\nclientPort=+2181\\",
        "\u00a0tickTime\u3000=\u00a00x7d0\ndataDir=/my data\u00a0\nclientPort=02181\u200b\n",
        "tickTime=2000\ntickTime=2000\ndataDir=/my "
        "data\ndataLogDir=\nclientPort=2181\nminSessionTimeout=-1\n",
    };
    struct outcome clean =
        load_valid((struct files){.zoo_cfg = "tickTime=2000\ndataDir=/my data\nclientPort=2181\n"});
    assert_string_equal(clean.config->data_dir, "/my data");
    assert_int_equal(clean.config->session_timeout_ms_max, 40000);
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        struct outcome outcome = load_valid((struct files){.zoo_cfg = texts[i]});
        assert_string_equal(outcome.settings.data, clean.settings.data);
        assert_string_equal(outcome.warnings.data, "");
        release(&outcome);
    }
    release(&clean);
}

/* clang-format off */
static const struct example settings_in_force[] = {
    {{.zoo_cfg = ALONE}, "\ndataLogDir=/d\nclientPort=2181\nclientPortAddress=0.0.0.0\ntickTime=3000\n"},
    {{.zoo_cfg = ALONE}, "\nelectionTimeoutMs=750\ncommitPollUs=1000\nminSessionTimeout=6000\nmaxSessionTimeout=60000\n"},
    {{.zoo_cfg = ALONE}, "\nmaxCnxns=0\nmaxClientCnxns=0\njute.maxbuffer=1048575\n"},
    {{.zoo_cfg = ALONE}, "\nadmin.enableServer=true\nadmin.serverAddress=127.0.0.1\nadmin.serverPort=8080\n"},
    {{.zoo_cfg = NULL}, "\ndataDir=./data\ndataLogDir=./data\nclientPort=2181\nclientPortAddress=127.0.0.1\n"},
    {{.zoo_cfg = ALONE "dataLogDir=/a\\#b\\u4e2d\\ud83d\\ude00"}, "\ndataLogDir=/a\\#b\u4e2d\U0001f600\n"},
    {{.zoo_cfg = ALONE "clientPortAddress=[::1] # local"}, "\nclientPortAddress=::1\n"},
    {{.zoo_cfg = ALONE "autopurge.snapRetainCount=1"}, "\nautopurge.snapRetainCount=3\n"},
    {{.zoo_cfg = ALONE "enforceQuota=TRUE # on"}, "\nenforceQuota=true\n"},
    {{.zoo_cfg = ALONE "skipACL=yes"}, "\nskipACL=yes\n"},
    {{.zoo_cfg = ALONE "skipacl=False # as before"}, "\nskipACL=no\n"},
    {{.zoo_cfg = ALONE, .variables = {"CLIENT_JVMFLAGS=-Djava.security.auth.login.config=/j"}}, "\nskipACL=no\n"},
    {{.zoo_cfg = ALONE "tickTime=5 # skipACL=yes"}, "\nskipACL=no\n"},
    {{.zoo_cfg = ALONE JAAS "SESSIONREQUIRECLIENTSASLAUTH=true # all"}, "\nsessionRequireClientSASLAuth=true\n"},
    {{.zoo_cfg = ALONE JAAS REQUIRE "=true\nrequireClientAuthScheme=sasl"}, "\nsessionRequireClientSASLAuth=true\n"},
    {{.zoo_cfg = ALONE REQUIRE "=false\nrequireClientAuthScheme=sasl"}, "\nsessionRequireClientSASLAuth=false\n"},
    {{.zoo_cfg = ALONE "enforce.auth.enabled=false\nenforce.auth.schemes=sasl"}, "\nenforce.auth.enabled=false\n"},
    {{.zoo_cfg = ALONE "skipACL=no", FLAGS("-Dzookeeper.skipACL=yes"), .start_script = "X=-Dzookeeper.skipACL=yes"}, "\nskipACL=no\n"},
    {{.zoo_cfg = ALONE, .start_script = "# X=-Dzookeeper.skipACL=yes"}, "\nskipACL=no\n"},
    {{.zoo_cfg = ALONE, FLAGS("-Djava.security.auth.login.config==file:///j\r")}, "\njava.security.auth.login.config=/j\n"},
    {{.zoo_cfg = ALONE, FLAGS("-Xmx1g"), .before_scripts = {"JVMFLAGS=-Dzookeeper.snapCount=7"}}, "\nsnapCount=7\n"},
    {{.zoo_cfg = ALONE, .variables = {"JAVA_DEBUG_OPTS=-Dzookeeper.skipACL=yes"}}, "\nskipACL=no\n"},
    {{.zoo_cfg = ALONE, FLAGS("-Djavax.net.ssl.keyStorePassword=x -Djavax.net.ssl.trustStore=/t -Dkafka.audit.enable=1 "
                              "-Dcom.sun.management.jmxremote.ssl=false -Djava.security.krb5.conf=/k -Doracle.path=/o "
                              "-Dcom.sun.management.jmxremote.authenticate=false -Dzookeeper.set.acl=true -name zookeeper "
                              "-Djava.security.egd=file:/dev/urandom -XX:OnOutOfMemoryError='kill -9 %p'")}, "\nskipACL=no\n"},
    {{.zoo_cfg = ALONE "preAllocSize=1"}, "\n# preAllocSize is accepted, and has no meaning in Paddock\n"},
    {{.zoo_cfg = ALONE JAAS "kerberos.removeHostFromPrincipal=true"}, "\nkerberos.removeHostFromPrincipal=true\n"},
    {{.zoo_cfg = ALONE, FLAGS("-Djava.security.krb5.conf=/k -Djava.security.krb5.kdc=h")}, "\njava.security.krb5.conf=/k\n"},
    {{.zoo_cfg = ALONE "superUser.ops=ann"}, "\nsuperUser.ops=ann\n"},
    {{.zoo_cfg = ALONE "SASLAuthenticationProvider.superPassword=a#b"}, ".superPassword=(hidden)\n"},
    {{.zoo_cfg = ALONE "metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"},
     "\nmetricsProvider.httpHost=0.0.0.0\nmetricsProvider.httpPort=7000\n"},
    {{.zoo_cfg = ALONE, FLAGS(" -Xmx1g\t-Djute.maxbuffer=0x400000 -Dfile.encoding=UTF-8")},
     "\njute.maxbuffer=4194304\n"},
    {{.zoo_cfg = ALONE, .variables = {"SERVER_JVMFLAGS=-Dzookeeper.4lw.commands.whitelist=*"}}, "\n4lw.commands.whitelist=*\n"},
    {{.zoo_cfg = ALONE, .variables = {"JVMFLAGS=-Dzookeeper.snapCount=7", "SERVER_JVMFLAGS=-Dzookeeper.snapCount=8"}},
     "\nsnapCount=7\n"},
    {{.zoo_cfg = ALONE "snapCount=9", FLAGS("-Dzookeeper.snapCount=bad")}, "\nsnapCount=9\n"},
    {{.zoo_cfg = "dataDir=/d\nserver.1=a:1:2;127.0.0.1:3"}, "\nclientPort=3\nclientPortAddress=127.0.0.1\n"},
    {{.zoo_cfg = ALONE "standaloneEnabled=false\nSERVER.1=a\\:1\\:2 # me", .myid = "\ufeff 1 \r\n"},
     "\nserver.1=a:1:2:participant\n"},
};

static const struct example warnings[] = {
    {{.zoo_cfg = ALONE "tickeTime=1"}, "zoo.cfg:3: unknown key \"tickeTime\" is ignored; the nearest known key is tickTime"},
    {{.zoo_cfg = ALONE "server1=a:1:2"}, "the nearest known key is server.N"},
    {{.zoo_cfg = ALONE "zookeeper.snapCount=1"}, "\"zookeeper.snapCount\" is ignored; the nearest known key is snapCount"},
    {{.zoo_cfg = ALONE "zookeeper.sasl.client=true\nzookeeper.allowSaslFailedClients=false"}, "zoo.cfg:4: unknown key"},
    {{.zoo_cfg = ALONE "sslQuorum=true\nssl.quorum.clientAuth=none\n" STORES("ssl.quorum")}, "zoo.cfg:4: ssl.quorum.clientAuth: whoever reaches"},
    {{.zoo_cfg = ALONE "sslQuorum=true\nportUnification=true\n" STORES("ssl.quorum")}, "zoo.cfg:4: portUnification: whoever reaches"},
    {{.zoo_cfg = ALONE "portUnification=true\nadmin.forceHttps=\nemulate353TTLNodes=true"}, "zoo.cfg:3: portUnification has no effect without ssl.quorum.keyStore.location"},
    {{.zoo_cfg = ALONE "ensembleAuthName=a"}, "zoo.cfg:3: ensembleAuthName has no effect unless"},
    {{.zoo_cfg = ALONE "metricsProvider.ssl.keyStore.location=/k"}, "no effect without metricsProvider.httpsPort"},
    {{.zoo_cfg = ALONE "oraclePath=/o"}, "of two voters both must be up"},
    {{.zoo_cfg = ALONE, FLAGS("-Dcom.sun.net.ssl.checkRevocation=true")}, "set ssl.crl and ssl.quorum.crl"},
    {{.zoo_cfg = ALONE "maxCnxnsPerUser=1\nlazyInit=true\nprocessLimit=1\noracleHome=/o"}, "zoo.cfg:6: unknown key"},
    {{.zoo_cfg = ALONE, FLAGS("-Dzookeeper.snapcont=1")}, "JVMFLAGS: unknown key \"snapcont\""},
    {{.zoo_cfg = ALONE "forceSync=no"}, "zoo.cfg:3: forceSync is ignored: Paddock syncs every write"},
    {{.zoo_cfg = ALONE "\nclientPort=2182"}, "zoo.cfg:2: clientPort is set again at zoo.cfg:4"},
    {{.zoo_cfg = ALONE "dataLogDir=~/log"}, "zoo.cfg:3: dataLogDir: quotes"},
    {{.zoo_cfg = ALONE "jute.maxbuffer=2147483647"}, "zoo.cfg:3: jute.maxbuffer is lowered to 268435456"},
    {{.zoo_cfg = ALONE THREE "peerType=observer", .myid = "1"}, "zoo.cfg:6: peerType is ignored"},
    {{.zoo_cfg = ALONE THREE "server.4=d:1:2", .myid = "1"}, "4 voting servers outlast no more failures than 3"},
    {{.zoo_cfg = "dataDir=/d\n" THREE, .myid = "1"}, "takes no clients"},
};

static const struct example refusals[] = {
    {{.zoo_cfg = "clientPort=2181"}, "zoo.cfg: dataDir is not set"},
    {{.zoo_cfg = "dataDir=/d"}, "zoo.cfg: clientPort is not set"},
    {{.zoo_cfg = "#\r\ndataDir=/d # data\r\n"}, "zoo.cfg:2: dataDir: a \"#\" follows the path"},
    {{.zoo_cfg = "dataDir=D:\\tmp"}, "zoo.cfg:1: dataDir: the value holds a control character"},
    {{.zoo_cfg = "dataDir=C:\\users"}, "zoo.cfg:1: \\u must be followed"},
    {{.zoo_cfg = "dataDir=\\ud83d"}, "zoo.cfg:1: \\u must be followed"},
    {{.zoo_cfg = ALONE "tickTime=2s"}, "zoo.cfg:3: tickTime: \"2s\" is not a whole number from 1 to"},
    {{.zoo_cfg = ALONE "tickTime=2,000"}, "zoo.cfg:3: tickTime: \"2,000\""},
    {{.zoo_cfg = ALONE "tickTime="}, "zoo.cfg:3: tickTime: \"\""},
    {{.zoo_cfg = ALONE "tickTime=-18446744073709551615"}, "is not a whole number"},
    {{.zoo_cfg = ALONE "admin.serverPort=65536"}, "from 1 to 65535"},
    {{.zoo_cfg = ALONE "reconfigEnabled=yes"}, "zoo.cfg:3: reconfigEnabled: \"yes\" is neither true nor false"},
    {{.zoo_cfg = ALONE "clientPortAddress=a:2181"}, "zoo.cfg:3: clientPortAddress: \"a:2181\" is not a host"},
    {{.zoo_cfg = ALONE, FLAGS("-Djute.maxbuffer=4m")}, "JVMFLAGS: jute.maxbuffer: \"4m\""},
    {{.zoo_cfg = ALONE "maxSessionTimeout=100"}, "zoo.cfg:3: maxSessionTimeout: the shortest session timeout, 6000"},
    {{.zoo_cfg = ALONE "secureClientPortAddress=a"}, "zoo.cfg:3: secureClientPortAddress: it needs secureClientPort"},
    {{.zoo_cfg = ALONE "admin.serverPort=2181"}, "zoo.cfg:3: admin.serverPort: clientPort has port 2181 too"},
    {{.zoo_cfg = ALONE "admin.commandURL=x"}, "zoo.cfg:3: admin.commandURL: it must start with a slash"},

    {{.zoo_cfg = ALONE THREE}, "zoo.cfg:1: dataDir: /d/myid is missing"},
    {{.zoo_cfg = ALONE THREE, .myid = "\n"}, "/d/myid:1: it is empty"},
    {{.zoo_cfg = ALONE THREE, .myid = "one"}, "/d/myid:1: \"one\" is not a server id"},
    {{.zoo_cfg = ALONE THREE, .myid = "myid=1"}, "/d/myid:1: it must hold a number alone"},
    {{.zoo_cfg = ALONE THREE, .myid = "4"}, "/d/myid:1: the id is 4, but zoo.cfg has no server.4 line"},
    {{.zoo_cfg = ALONE THREE "server.4=d:2888"}, "zoo.cfg:6: server.4: the election port is missing"},
    {{.zoo_cfg = ALONE THREE "server.4=a:2888:3889"}, "zoo.cfg:6: server.4: server.1 and server.4 both use port 2888"},
    {{.zoo_cfg = ALONE THREE "server.01=d:1:2"}, "zoo.cfg:6: server.01: an earlier line has the id 1 too"},
    {{.zoo_cfg = ALONE THREE "server.0=d:2181:2", .myid = "0"}, "zoo.cfg:2: clientPort: server.N has port 2181 too"},
    {{.zoo_cfg = ALONE THREE "server.0=d:1:2;3", .myid = "0"}, "zoo.cfg:2: clientPort: 2181 contradicts the client port 3 at zoo.cfg:6"},
    {{.zoo_cfg = ALONE THREE "peerType=boss", .myid = "1"}, "zoo.cfg:6: peerType: \"boss\" is neither"},
    {{.zoo_cfg = ALONE "server.1=a:1:2:observer\nserver.2=b:1:2:observer"}, "none can vote"},
    {{.zoo_cfg = ALONE "standaloneEnabled=false"}, "zoo.cfg:3: standaloneEnabled: false needs a server.N line"},
    {{.zoo_cfg = ALONE "dynamicConfigFile=dyn"}, "zoo.cfg:3: dynamicConfigFile: dyn: No such file"},
    {{.zoo_cfg = ALONE THREE "dynamicConfigFile=dyn", .dynamic = THREE}, "zoo.cfg:3: server.1: with dynamicConfigFile"},
    {{.zoo_cfg = ALONE "dynamicConfigFile=dyn", .dynamic = THREE "version=1"}, "dyn:4: version: a dynamic file may hold only"},
    {{.zoo_cfg = ALONE "dynamicConfigFile=dyn", .dynamic = THREE "weight.1=2"}, "dyn:4: weight.1: server 1 is in no group"},
    {{.zoo_cfg = ALONE THREE "group.1=1:2\ngroup.2=2:3"}, "zoo.cfg:7: group.2: server 2 is in group 1 already"},
    {{.zoo_cfg = ALONE THREE "group.1=1:2:3\nweight.2=-1"}, "zoo.cfg:7: weight.2: \"-1\" is not a weight"},

    {{.zoo_cfg = ALONE THREE "group.1=1:2:3\nweight.1=0\nweight.2=0\nweight.3=0"}, "zoo.cfg:6: group.1: every server has the weight 0"},
    {{.zoo_cfg = ALONE "electionAlg=0"}, "zoo.cfg:3: electionAlg: Paddock does not implement"},
    {{.zoo_cfg = ALONE "quorum.auth.learnerRequireSasl=true"}, "zoo.cfg:3: quorum.auth.learnerRequireSasl: it needs quorum.auth.enableSasl=true"},
    {{.zoo_cfg = ALONE "quorum.auth.enableSasl=true\nquorum.auth.serverRequireSasl=true"}, "it needs quorum.auth.learnerRequireSasl=true"},
    {{.zoo_cfg = ALONE "superuser.ops=ann"}, "zoo.cfg:3: superuser.ops: ZooKeeper reads this otherwise"},
    {{.zoo_cfg = ALONE "kerberos.removeHostFromPrincipal=True"}, "ZooKeeper takes this for false"},
    {{.zoo_cfg = ALONE "ssl.keyStore.location=/k", FLAGS("-Dzookeeper.client.portUnification=true")}, "JVMFLAGS: client.portUnification: checking the other side's"},
    {{.zoo_cfg = ALONE "admin.forceHttps=true"}, "zoo.cfg:3: admin.forceHttps: it needs ssl.quorum.keyStore.location"},
    {{.zoo_cfg = ALONE "admin.needClientAuth=true"}, "zoo.cfg:3: admin.needClientAuth: alone it requires nothing"},
    {{.zoo_cfg = ALONE "metricsProvider.httpsPort=1\nmetricsProvider.ssl.keyStore.location=/k"}, "needs metricsProvider.ssl.trustStore.location"},
    {{.zoo_cfg = ALONE "metricsProvider.httpsPort=1\nadmin.serverPort=1"}, "metricsProvider.httpsPort has port 1 too"},
    {{.zoo_cfg = ALONE "DigestAuthenticationProvider.digestAlg=SHA-265"}, "zoo.cfg:3: DigestAuthenticationProvider.digestAlg: \"SHA-265\" is no hash"},
    {{.zoo_cfg = ALONE "DigestAuthenticationProvider.enabled=false\nenforce.auth.enabled=true\nenforce.auth.schemes=digest"}, "enforce.auth.schemes names that scheme"},
    {{.zoo_cfg = ALONE "portunification=true"}, "write portUnification"},
    {{.zoo_cfg = ALONE "authProvider.1=com.example.Ldap"}, "does not implement the auth provider com.example.Ldap"},
    {{.zoo_cfg = ALONE "ssl.quorum.crl=yes"}, "zoo.cfg:3: ssl.quorum.crl: \"yes\" is neither true nor false"},
    {{.zoo_cfg = ALONE "sslQuorom=true"}, "zoo.cfg:3: unknown security setting \"sslQuorom\"; the nearest known key is sslQuorum"},
    {{.zoo_cfg = ALONE "sslQuorum=true"}, "zoo.cfg:3: sslQuorum: it needs ssl.quorum.keyStore.location"},
    {{.zoo_cfg = ALONE "secureClientPort=1\nssl.keyStore.location=/k"}, "needs ssl.trustStore.location"},
    {{.zoo_cfg = ALONE "ssl.clientAuth=maybe"}, "\"maybe\" is not one of need,want,none"},
    {{.zoo_cfg = ALONE "enforce.auth.enabled=true"}, "zoo.cfg:3: enforce.auth.enabled: it needs enforce.auth.schemes"},
    {{.zoo_cfg = ALONE "enforce.auth.enabled=true\nenforce.auth.schemes=ip, ldap"}, "zoo.cfg:4: enforce.auth.schemes: \"ldap\""},
    {{.zoo_cfg = ALONE "sessionRequireClientSASLAuth=true"}, "SASL needs its users"},
    {{.zoo_cfg = ALONE "DigestAuthenticationProvider.superDigest=x"}, "the form user:hash"},

    {{.zoo_cfg = ALONE "zookeeper." REQUIRE "=true"}, "\"zookeeper." REQUIRE "\"; the nearest known key is " REQUIRE},
    {{.zoo_cfg = ALONE "zookeeper.skipACL=yes"}, "zoo.cfg:3: unknown security setting"},
    {{.zoo_cfg = ALONE "-Dzookeeper." REQUIRE "=true"}, "zoo.cfg:3: unknown security setting"},
    {{.zoo_cfg = ALONE "ZOO_SKIP_ACL=yes"}, "zoo.cfg:3: unknown security setting"},
    {{.zoo_cfg = ALONE "requireSasl=true"}, "zoo.cfg:3: unknown security setting"},
    {{.zoo_cfg = ALONE "audit.enabled=true"}, "the nearest known key is audit.enable"},
    {{.zoo_cfg = ALONE "zookeeper.allowSaslFailedClients=true"}, "zoo.cfg:3: unknown security setting"},
    {{.zoo_cfg = ALONE "export JVMFLAGS=-Dzookeeper." REQUIRE "=true"}, "zoo.cfg:3: " REQUIRE " stands inside other text"},
    {{.zoo_cfg = ALONE "autopurge.purgeInterval=1" REQUIRE "=true"}, "zoo.cfg:3: " REQUIRE " stands inside other text"},
    {{.zoo_cfg = ALONE "dataLogDir=/log\\\n" REQUIRE "=true"}, "zoo.cfg:3: " REQUIRE " stands inside other text"},
    {{.zoo_cfg = ALONE "skipAcl=yes"}, "zoo.cfg:3: skipAcl: ZooKeeper passes over this spelling; if you mean it, write skipACL"},
    {{.zoo_cfg = ALONE "superuser=ann"}, "write superUser"},
    {{.zoo_cfg = ALONE "ssl.clientauth=none"}, "write ssl.clientAuth"},
    {{.zoo_cfg = ALONE "ssl.quorum.hostNameVerification=false"}, "write ssl.quorum.hostnameVerification"},
    {{.zoo_cfg = ALONE "skipACL=true"}, "zoo.cfg:3: skipACL: ZooKeeper takes \"true\" for no"},
    {{.zoo_cfg = ALONE "skipACL=Yes"}, "ZooKeeper takes \"Yes\" for no"},
    {{.zoo_cfg = ALONE "skipACL=yes # for now"}, "ZooKeeper takes the comment for part of the value"},
    {{.zoo_cfg = ALONE "superUser=ann # for now"}, "ZooKeeper takes the comment for part of the value"},
    {{.zoo_cfg = ALONE "skipACL=yes\u00a0"}, "zoo.cfg:3: skipACL: it has an invisible character"},
    {{.zoo_cfg = "\ufeffskipACL=yes\n" ALONE}, "zoo.cfg:1: skipACL: it has an invisible character"},
    {{.zoo_cfg = ALONE REQUIRE "=yes"}, "is neither true nor false"},
    {{.zoo_cfg = ALONE REQUIRE "=true\nsessionRequireClientSaslAuth=false"}, "zoo.cfg:3: " REQUIRE ": zoo.cfg:4 gives it another value"},
    {{.zoo_cfg = ALONE "enforce.auth.schemes=sasl"}, "zoo.cfg:3: enforce.auth.schemes: alone it requires nothing"},
    {{.zoo_cfg = ALONE "requireClientAuthScheme=sasl"}, "zoo.cfg:3: requireClientAuthScheme: it requires nothing"},

    {{.zoo_cfg = ALONE, FLAGS("-DskipACL=yes")}, "JVMFLAGS: unknown security flag \"-DskipACL\"; the nearest known one is -Dzookeeper.skipACL"},
    {{.zoo_cfg = ALONE JAAS, FLAGS("-Djava.security.auth.login.config=/other")}, "zoo.cfg:3 gives it another value"},
    {{.zoo_cfg = ALONE, .variables = {"JVM_FLAGS=-Dzookeeper." REQUIRE "=true"}}, "nothing reads this variable; JVMFLAGS is read"},
    {{.zoo_cfg = ALONE, FLAGS("-Dzk." REQUIRE "=true")}, "unknown security flag"},
    {{.zoo_cfg = ALONE, FLAGS("-Djava.security.auth.login.conf=/j")}, "is -Djava.security.auth.login.config"},
    {{.zoo_cfg = ALONE, FLAGS("-Dzookeeper.skipAcl=yes")}, "JVMFLAGS: skipAcl: ZooKeeper passes over"},
    {{.zoo_cfg = ALONE, FLAGS("-Dzookeeper.skipACL=yes\r")}, "it has an invisible character"},
    {{.zoo_cfg = ALONE, FLAGS("-Dzookeeper." REQUIRE)}, "is neither true nor false"},
    {{.zoo_cfg = ALONE, FLAGS("-Xmx1g-Dzookeeper." REQUIRE "=true")}, "stands inside other text"},
    {{.zoo_cfg = ALONE, FLAGS("-Da=b\u00a0-Dzookeeper." REQUIRE "=true")}, "stands inside other text"},
    {{.zoo_cfg = ALONE, FLAGS("\u2013Dzookeeper." REQUIRE "=true")}, "stands inside other text"},
    {{.zoo_cfg = ALONE, FLAGS("\"-Dzookeeper." REQUIRE "=true\"")}, "stands inside other text"},
    {{.zoo_cfg = ALONE, .variables = {"KAFKA_OPTS=-Dzookeeper." REQUIRE "=true", "JVMFLAGS=-Dzookeeper." REQUIRE "=false"}},
     "KAFKA_OPTS: " REQUIRE ": Kafka's script would take this value, and zkServer.sh the other one in JVMFLAGS"},
    {{.zoo_cfg = ALONE, FLAGS("-Xmx1g"), .before_scripts = {"JVMFLAGS=-Dzookeeper." REQUIRE "=true"}}, "and so drops this flag"},
    {{.zoo_cfg = ALONE, FLAGS("-Dzookeeper." REQUIRE "=false"), .before_scripts = {"JVMFLAGS=-Dzookeeper." REQUIRE "=true"}}, "a script overwrites"},
    {{.zoo_cfg = ALONE, .start_script = "\nX=\"-Dzookeeper." REQUIRE "=true $X\""}, "bin/zkEnv.sh:2: " REQUIRE " is set here"},
    {{.zoo_cfg = ALONE, .variables = {"JAVA_TOOL_OPTIONS=-Da='b"}}, "JAVA_TOOL_OPTIONS: a quote is not closed"},
    {{.zoo_cfg = ALONE, .variables = {"JAVA_TOOL_OPTIONS=@args"}, .arguments = ""}, "Java does not take @args here"},
    {{.zoo_cfg = ALONE, FLAGS("@args")}, "JVMFLAGS: args: No such file"},
    {{.zoo_cfg = ALONE, FLAGS("@args"), .arguments = "@args"}, "args: Java does not take @args here"},
    {{.zoo_cfg = ALONE, FLAGS("@args"), .arguments = "-Da=b#c"}, "args: Java drops a flag"},
    {{.zoo_cfg = ALONE, FLAGS("@args"), .arguments = "-XX:VMOptionsFile=options", .options = "-XX:VMOptionsFile=options"},
     "options: Java does not take"},
};
/* clang-format on */

static void settings_come_into_force(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_COUNT(settings_in_force); i++) {
        struct outcome outcome = load_valid(settings_in_force[i].files);
        assert_holds(outcome.settings.data, settings_in_force[i].expected);
        release(&outcome);
    }
}

static void doubtful_lines_get_a_warning(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_COUNT(warnings); i++) {
        struct outcome outcome = load_valid(warnings[i].files);
        assert_holds(outcome.warnings.data, warnings[i].expected);
        release(&outcome);
    }
}

static void a_refusal_names_the_file_the_line_and_the_cause(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_COUNT(refusals); i++) {
        struct outcome outcome = load(refusals[i].files);
        assert_holds(outcome.err.text, refusals[i].expected);
        assert_null(outcome.config);
        release(&outcome);
    }
}

static void assert_stops(const char *key, const char *line_prefix, const char *flag_prefix)
{
    char *line = must_format(ALONE "%s%s=true", line_prefix, key);
    char *flag = must_format("JVMFLAGS=%s%s=true", flag_prefix, key);
    const struct files both[] = {{.zoo_cfg = line}, {.zoo_cfg = ALONE, .variables = {flag}}};
    for (size_t i = 0; i < ARRAY_COUNT(both); i++) {
        struct outcome outcome = load(both[i]);
        if (outcome.config || !strstr(outcome.err.text, "unknown security")) {
            fail_msg("%s gave: %s", i ? flag : line, outcome.err.text);
        }
        release(&outcome);
    }
    free(line);
    free(flag);
}

static void every_slip_of_one_letter_in_a_key_about_access_stops_the_start(void **state)
{
    (void)state;
    static const char *const keys[] = {
        REQUIRE,     "skipACL",           "superUser",    "enforce.auth.enabled",
        "sslQuorum", "clientPortAddress", "audit.enable", "quorum.auth.enableSasl"};
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++) {
        const char *key = keys[i];
        for (int at = 0; key[at + 1]; at++) {
            char *slips[] = {must_format("%.*s%s", at, key, key + at + 1),
                             must_format("%.*sz%s", at, key, key + at + 1),
                             must_format("%.*sz%s", at, key, key + at),
                             must_format("%.*s%c%c%s", at, key, key[at + 1], key[at], key + at + 2)};
            for (size_t j = 0; j < ARRAY_COUNT(slips); j++) {
                if (strcasecmp(slips[j], key) != 0) {
                    assert_stops(slips[j], "", "-Dzookeeper.");
                    assert_stops(slips[j], "zookeeper.", "-D");
                }
                free(slips[j]);
            }
        }
        assert_stops(key, "zookeper.", "-Dzookeper.");
        assert_stops(key, "org.apache.zookeeper.", "-DZooKeeper.");
    }
}

static void assert_blames(const struct config *config, const void *field, const char *expected)
{
    struct error err;
    (void)error_set(&err, EACCES, "use it");
    assert_int_equal(config_blame(config, field, &err), EACCES);
    assert_holds(err.text, expected);
}

static void a_member_learns_where_it_listens_and_which_line_says_so(void **state)
{
    (void)state;
    struct outcome outcome = load_valid((struct files){
        .zoo_cfg = "dataDir=/d\ndynamicConfigFile=z.dynamic.10000000a\n",
        .dynamic = "server.3=c:5:6;7\nserver.2=0.0.0.0:1:2:observer;b:3\nserver.1=a:5:6;7\nserver.0=z:5:6\n",
        .myid = "2 # b\n"});
    const struct config *config = outcome.config;
    assert_false(config->standalone);
    assert_int_equal(config->myid, 2);
    assert_int_equal(config->members.count, 4);
    assert_null(config->quorum.host);
    assert_int_equal(config->election.port, 2);
    assert_string_equal(config->client.host, "b");
    assert_blames(config, &config->quorum.port, "z.dynamic.10000000a:2: server.2: use it: Permission denied");
    assert_blames(config, &config->client.port, "z.dynamic.10000000a:2: server.2: use it");
    assert_blames(config, &config->data_log_dir, "zoo.cfg:1: dataDir: use it");
    assert_blames(config, &config->admin.listener.port, "the default admin.serverPort: use it");
    release(&outcome);

    outcome = load_valid((struct files){.zoo_cfg = ALONE THREE, .myid = "3"});
    assert_string_equal(outcome.config->quorum.host, "c");
    release(&outcome);
    outcome = load_valid((struct files){.zoo_cfg = ALONE THREE "quorumListenOnAllIPs=true", .myid = "3"});
    assert_null(outcome.config->quorum.host);
    release(&outcome);
}

static void secrets_are_kept_whole_and_never_shown(void **state)
{
    (void)state;
    struct outcome outcome = load_valid((struct files){
        .zoo_cfg =
            ALONE "secureClientPort=2281\nssl.keyStore.password=hunter1\nssl.keyStore.password=hunter2 # x\n"
                  "DigestAuthenticationProvider.superDigest=super:hunter3=\n"
                  "password\uff1dhunter4\npassword\uff1dhunter4=5\n" STORES("ssl"),
        FLAGS("-Dzookeeper.ssl.trustStore.password=hunter5")});
    assert_string_equal(outcome.config->tls.key_store.password, "hunter2 # x");
    assert_string_equal(outcome.config->tls.trust_store.password, "hunter5");
    assert_string_equal(outcome.config->auth.super_digest, "super:hunter3=");
    assert_true(outcome.config->auth.x509_scheme);
    assert_holds(outcome.settings.data, "\nssl.keyStore.password=(hidden)\n");
    assert_null(strstr((char *)outcome.settings.data, "hunter"));
    assert_null(strstr((char *)outcome.warnings.data, "hunter"));
    release(&outcome);
}

static void the_whitelist_decides_which_words_are_answered(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        /* lines, a word that is allowed, one that is not */
        {ALONE, "srvr", "ruok"},
        {ALONE "4lw.commands.whitelist=stat, ruok ,mntr # probes, isro", "ruok", "isro"},
        {ALONE "readonlymode.enabled=true\n4lw.commands.whitelist=conf", "isro", "cons"},
        {ALONE "4lw.commands.whitelist=stat,\u00a0ruok", "ruok", "mntr"},
        {ALONE "4lw.commands.whitelist=*", "dump", NULL},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct outcome outcome = load_valid((struct files){.zoo_cfg = cases[i][0]});
        assert_true(config_allows_word(outcome.config, slice_of_text(cases[i][1])));
        assert_false(cases[i][2] && config_allows_word(outcome.config, slice_of_text(cases[i][2])));
        release(&outcome);
    }
}

static void endless_input_is_refused(void **state)
{
    (void)state;
    struct error err;
    assert_null(config_load("/dev/zero", &err));
    assert_string_equal(err.text, "/dev/zero: it is larger than the limit of 4 MiB");

    struct buf text = {0};
    for (int i = 0; i <= PROPERTIES_MAX; i++) {
        buf_printf(&text, "key%d=1\n", i);
    }
    struct outcome outcome = load((struct files){.zoo_cfg = (char *)text.data});
    assert_string_equal(outcome.err.text, "zoo.cfg:1025: more than 1024 settings");
    release(&outcome);
    buf_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_writing_gives_the_same_settings),
        cmocka_unit_test(settings_come_into_force),
        cmocka_unit_test(doubtful_lines_get_a_warning),
        cmocka_unit_test(a_refusal_names_the_file_the_line_and_the_cause),
        cmocka_unit_test(every_slip_of_one_letter_in_a_key_about_access_stops_the_start),
        cmocka_unit_test(a_member_learns_where_it_listens_and_which_line_says_so),
        cmocka_unit_test(secrets_are_kept_whole_and_never_shown),
        cmocka_unit_test(the_whitelist_decides_which_words_are_answered),
        cmocka_unit_test(endless_input_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
