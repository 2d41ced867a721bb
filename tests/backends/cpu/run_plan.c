/* Runs a compiled plan with no Python in the process.
 *
 * Usage: run_plan SIZES NUMBERS BUFFER...
 * The files hold the raw arguments: the operands, then the results, which are overwritten.
 * Prints how many calls the run took, and its last status. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void (*work_t)(int64_t begin, int64_t end, void *context);
typedef int32_t (*parallel_for_t)(int64_t begin, int64_t end, int64_t grain, work_t work, void *context);

int64_t plan_workspace(const int64_t *sizes);
int64_t plan_run(const int64_t *sizes, void *const *data, const double *numbers, void *workspace,
                 parallel_for_t parallel_for, int64_t budget, int64_t resume);

enum { MOST = 16 };

struct share {
    pthread_t thread;
    work_t work;
    int64_t index;
    void *context;
};

static void *run_share(void *argument) {
    struct share *share = argument;
    share->work(share->index, share->index + 1, share->context);
    return NULL;
}

static int32_t parallel_for(int64_t begin, int64_t end, int64_t grain, work_t work, void *context) {
    struct share shares[MOST];
    (void)grain;
    for (int64_t n = begin; n < end; n++) {
        shares[n] = (struct share){.work = work, .index = n, .context = context};
        if (pthread_create(&shares[n].thread, NULL, run_share, &shares[n])) exit(2);
    }
    for (int64_t n = begin; n < end; n++) pthread_join(shares[n].thread, NULL);
    return 0;
}

static void *read_file(const char *path, size_t *length) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END)) exit(3);
    *length = (size_t)ftell(file);
    rewind(file);
    void *bytes = malloc(*length + 1);
    if (fread(bytes, 1, *length, file) != *length || fclose(file)) exit(3);
    return bytes;
}

int main(int count, char **paths) {
    void *files[MOST];
    size_t lengths[MOST];
    for (int n = 1; n < count; n++) files[n] = read_file(paths[n], &lengths[n]);

    size_t bytes = (size_t)plan_workspace(files[1]);
    void *workspace = memset(aligned_alloc(64, bytes), 255, bytes);
    parallel_for_t pool = getenv("PLAN_ALONE") ? NULL : parallel_for;
    int64_t calls = 0, status;
    /* The smallest budget makes the plan stop and resume after every step. */
    do status = plan_run(files[1], files + 3, files[2], workspace, pool, 1, calls++ > 0);
    while (status > 0);

    for (int n = 3; n < count; n++) {
        FILE *file = fopen(paths[n], "wb");
        if (!file || fwrite(files[n], 1, lengths[n], file) != lengths[n] || fclose(file)) return 3;
    }
    printf("%" PRId64 " %" PRId64 "\n", calls, status);
    return 0;
}
