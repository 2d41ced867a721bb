/* What the generator supplies. docs/architecture.md specifies the two functions of a plan. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int64_t plan_workspace(const int64_t *sizes);
typedef int64_t plan_run(const int64_t *sizes, void *const *data, const double *numbers, void *workspace,
                         void *parallel_for, int64_t budget, int64_t resume);

struct plan {
  plan_workspace *workspace;
  plan_run *run;
  const char *const *messages; /* a run that returns -n has failed with the n-th */
};

/* Every plan for the first instruction set, then every plan for the next. */
extern const struct plan torchpairwise_plans[];
/* The pickle of sdk/table.py's description. */
extern const char torchpairwise_table[];
extern const int64_t torchpairwise_table_bytes;

#ifdef __cplusplus
}
#endif
