/* daemon/outputs/job_results.h: enters what a job did in the outputs, the totals and the log. */
#pragma once

#include "daemon/outputs/finish_job.h"
#include "daemon/outputs/finisher.h"

/* On the loop. It calls the finisher's `on_written` and `on_outbox_written`. */
void job_results_note(struct finisher *finisher, const struct finish_job *job);
