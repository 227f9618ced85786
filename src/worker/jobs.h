/* The worker's own jobs. Those of service/protocol.h that are not here have folders of their own.
 */
#pragma once

#include "job/job.h"

/* lives.c: the server asks for these. */
job_handler job_create;
job_handler job_fork;
job_handler job_destroy;
job_handler job_pause;
job_handler job_resume;
job_handler job_snapshot;
job_handler job_remove_snapshot;
job_handler job_renew;
job_handler job_weigh_bases;
job_handler job_network;

/* transfers.c */
job_handler job_export_snapshot;
job_handler job_import_snapshot;

/* commands.c */
job_handler job_exec;
job_handler job_eval;
job_handler job_tool;

job_handler job_measure;
job_handler job_audit;
