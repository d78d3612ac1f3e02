#include "base/base.h"
#include "server/cgroup.h"
#include "support/expect.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void write_under(const char *root, const char *name, const char *text)
{
    char *path = must_format("%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
    free(path);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void a_quota_is_found_in_each_layout_of_cgroups(void **state)
{
    (void)state;
    static const struct {
        const char *name, *groups, *file, *text;
        bool applies;
    } cases[] = {
        {"a service", "0::/system.slice/a.service\n", "system.slice/a.service/cpu.max", "50000 100000\n",
         true},
        {"its slice", "0::/system.slice/a.service\n", "system.slice/cpu.max", "50000 100000\n", true},
        {"another service", "0::/system.slice/a.service\n", "system.slice/b/cpu.max", "50000 100000\n",
         false},
        {"a container", "0::/\n", "cpu.max", "200000 100000\n", true},
        {"one without a limit", "0::/\n", "cpu.max", "max 100000\n", false},
        {"a colon in the name", "0::/pod:cri:1\n", "pod:cri:1/cpu.max", "50000 100000\n", true},
        {"version 1", "5:memory:/a\n4:cpu,cpuacct:/a\n0::/\n", "cpu/a/cpu.cfs_quota_us", "50000\n", true},
        {"version 1 in a container", "4:cpuacct,cpu:/docker/1\n", "cpu/cpu.cfs_quota_us", "50000\n", true},
        {"version 1 without a limit", "4:cpu,cpuacct:/a\n", "cpu/a/cpu.cfs_quota_us", "-1\n", false},
        {"a similar controller", "4:cpuset:/a\n3:cpu:/\n", "cpu/a/cpu.cfs_quota_us", "50000\n", false},
        {"broken lines", "\n0\n0:\n", "cpu.max", "50000 100000\n", false},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        char root[] = "/tmp/cpu-quota-XXXXXX";
        assert_non_null(mkdtemp(root));
        assert_true(cgroup_cpu_quota_us(root) == CGROUP_UNLIMITED);
        write_under(root, "proc/self/cgroup", cases[i].groups);
        char *file = must_format("sys/fs/cgroup/%s", cases[i].file);
        write_under(root, file, cases[i].text);
        free(file);
        expect_in_case(cases[i].name, cgroup_cpu_quota_us(root) != CGROUP_UNLIMITED, cases[i].applies);
        assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    }
}

static void the_least_memory_limit_above_the_process_counts(void **state)
{
    (void)state;
    char root[] = "/tmp/memory-limit-XXXXXX";
    assert_non_null(mkdtemp(root));
    write_under(root, "proc/self/cgroup", "0::/pods/pod/container\n");
    write_under(root, "sys/fs/cgroup/pods/pod/container/memory.max", "max\n");
    assert_true(cgroup_memory_bytes(root) == CGROUP_UNLIMITED);
    write_under(root, "sys/fs/cgroup/pods/pod/memory.max", "536870912\n");
    write_under(root, "sys/fs/cgroup/pods/memory.max", "8589934592\n");
    assert_int_equal(cgroup_memory_bytes(root), 536870912);
    write_under(root, "proc/self/cgroup", "5:memory:/docker/1\n");
    write_under(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "268435456\n");
    assert_int_equal(cgroup_memory_bytes(root), 268435456);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_quota_is_found_in_each_layout_of_cgroups),
                                       cmocka_unit_test(the_least_memory_limit_above_the_process_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
