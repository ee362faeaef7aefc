/* The plugin's entry point, which makes sure that this is the fio it was built for. */
#include "buffers.h"
#include "engine_options.h"
#include "identity.h"
#include "io_hooks.h"
#include "lifecycle.h"
#include "placement.h"
#include "preflight.h"
#include "start_barrier.h"
#include "turns.h"
#include "zones.h"

static int setup(struct thread_data *td)
{
	if (td->io_ops != engine_ops) {
		fputs(ENGINE_NAME ": this fio's structures are not those that the engine was built "
				  "for. Rebuild the engine.\n",
		      stderr);
		return 1;
	}
	/* Jobs share controllers, so they must share a process. */
	td->o.use_thread = 1;
	return preflight_prepare(td) || turns_attach(td);
}

static int post_init(struct thread_data *td)
{
	if (buffers_adopt(td))
		return 1;
	start_barrier_wait(td);
	return 0;
}

static int invalidate(struct thread_data *td, struct fio_file *file)
{
	(void)td;
	(void)file;
	return 0;
}

/* clang-format off */
static struct ioengine_ops hooks = {
	.name = ENGINE_NAME,
	.version = FIO_IOOPS_VERSION,
	.flags = FIO_DISKLESSIO | FIO_NODISKUTIL | FIO_NOEXTEND | 
		 FIO_ASYNCIO_SETS_ISSUE_TIME | MULTI_RANGE_TRIM_FLAG,
	.options = engine_option_table,
	.option_struct_size = sizeof(struct engine_options),

	.setup = setup,
	.init = job_init,
	.io_u_init = job_io_u_init,
	.iomem_alloc = buffers_allocate,
	.post_init = post_init,
	.open_file = job_open_file,
	.invalidate = invalidate,
	.close_file = job_close_file,
	.iomem_free = buffers_free,
	.cleanup = job_cleanup,

	.prep = hook_prep,
	.queue = hook_queue,
	.commit = hook_commit,
	.getevents = hook_getevents,
	.event = hook_event,
	.errdetails = hook_errdetails,

	.get_zoned_model = zones_get_model,
	.report_zones = zones_report,
	.reset_wp = zones_reset,
	.get_max_open_zones = zones_max_open,
	FINISH_ZONE_HOOK(zones_finish)
	MAX_ACTIVE_ZONES_HOOK(zones_max_active)
	PLACEMENT_HOOK(placement_fetch)
};
/* clang-format on */

#define FIELD(option, field)                                   \
	{                                                      \
		option, offsetof(struct thread_options, field) \
	}

/* fio's own check misses most changes, and a distribution may patch a release. */
static bool options_are_where_expected(void)
{
	static const struct {
		const char *name;
		size_t offset;
	} fields[] = {
		FIELD("iodepth", iodepth),
		FIELD("thread", use_thread),
		FIELD("disable_slat", disable_slat),
		FIELD("replay_redirect", replay_redirect),
		FIELD("flow", flow),
		FIELD("max_open_zones", max_open_zones),
	};

	for (size_t i = 0; i < COUNT_OF(fields); i++) {
		const struct fio_option *option = fio_option_find(fields[i].name);

		if (!option || option->off1 != fields[i].offset)
			return false;
	}
	return true;
}

/* With create_serialize=0, setup runs after the fork, so the newest job becomes a thread here. */
static void make_job_a_thread(void)
{
	struct thread_data *td = thread_number ? tnumber_to_td(thread_number - 1) : NULL;

	if (td && td->o.ioengine &&
	    (strstr(td->o.ioengine, ENGINE_NAME) ||
	     (td->o.ioengine_so_path && strstr(td->o.ioengine_so_path, ENGINE_NAME))))
		td->o.use_thread = 1;
}

/* No symbol `ioengine` is exported: fio would prefer it, and skip these checks. */
__attribute__((visibility("default"))) void get_ioengine(struct ioengine_ops **ops);

void get_ioengine(struct ioengine_ops **ops)
{
	bool same_release = !strcmp(fio_version_string, BUILT_FOR_FIO);

	*ops = NULL;
	if (!same_release || !options_are_where_expected()) {
		fprintf(stderr,
			ENGINE_NAME ": built for %s, but this is %s%s. Rebuild the engine, with "
				    "FIO_SOURCE_DIR set to this fio's source if need be.\n",
			BUILT_FOR_FIO, fio_version_string,
			same_release ? " with other structures" : "");
		return;
	}
	make_job_a_thread();
	engine_options_complete();
	engine_ops = *ops = &hooks;
}
