/* Writes a finding. A rule calls rbl_finding_begin, writes its statement to the page without a full stop, and calls
 * rbl_finding_end. */
#ifndef RBL_REPORT_FINDING_TEXT_H
#define RBL_REPORT_FINDING_TEXT_H

#include "report/finding_rules.h"

/* `finding` needs only its kind and its figures. Without a title it has the kind's. */
void rbl_finding_begin(rbl_rule_context *context, rbl_finding finding);

/* Makes `spot` the finding's place, and adds the path to it and its source. Either argument may be NULL. */
void rbl_finding_end(rbl_rule_context *context, const rbl_spot *spot, const char *step);

/* "Array#index" */
void rbl_finding_name(const rbl_rule_context *context, rbl_function_id function);

/* "Job#run (app/job.rb:4)" */
void rbl_finding_place(const rbl_rule_context *context, rbl_frame_id frame);

/* "Kernel#sleep, called from Job#run (app/job.rb:4)" */
void rbl_finding_call(const rbl_rule_context *context, const rbl_spot *spot);

/* Writes a thread's name; for the subject, the name of the route, job or pool that it represents. */
void rbl_finding_subject(const rbl_rule_context *context, const rbl_thread *thread);

/* " for the job MailJob", if the labels name a job or a route. */
void rbl_finding_job(const rbl_rule_context *context, rbl_labels_id labels);

/* "1.2s, 40.0% of main's time" */
void rbl_finding_cost(const rbl_rule_context *context, int64_t time);

#endif
