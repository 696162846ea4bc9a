#include "analysis/warnings.h"

#include <math.h>
#include <stdarg.h>

#include "analysis/ledger.h"
#include "base/text.h"
#include "placement/identity.h"

enum { SAMPLES = 4096, VIOLATIONS_COUNTED = 1000 };

/* A zone is worth a warning when its backends carry this much of their fair share. */
#define OVERLOAD 1.2

struct survey {
	const struct model *model;
	const struct service *service;
	const struct shape *shape; /* NULL: about the whole service */
	text_list *warnings;
};

PRINTF(2) static void warn(struct survey *survey, const char *format, ...)
{
	const struct shape *shape = survey->shape;
	const char *class = shape ? shape->policy->class : NULL;
	const char *cell = shape && survey->service->cells.count > 1 ? shape->cell->name : NULL;
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	texts_add(survey->warnings, "%s%s%s%s%s: %s", survey->service->name,
		  class ? ", class " : "", class ?: "", cell ? ", cell " : "", cell ?: "", text);
}

static void survey_size(struct survey *survey)
{
	const struct shape *shape = survey->shape;
	const struct shard_settings *shard = &shape->policy->shard;
	uint32_t count = shape->cell->primaries.count, size = shape->sizes[TIER_SHARD];
	uint32_t more = shard_size(shard, count + 1), fewer = shard_size(shard, count - 1);

	if (shard->mode == MODE_STRICT && shape->cell->backups.count)
		warn(survey, "strict mode never uses the backups");
	if (shard->size == UNSET && shard->percent == UNSET) {
		if (!shape->cell->dedicated)
			warn(survey,
			     "not sharded, so every tenant reaches every backend; set shard: {size: N}");
		return;
	}
	if (size == count && !shape->cell->dedicated)
		warn(survey, "not sharded, so every tenant reaches every backend: %s",
		     count < shard_min_backends(shard) ? "there are fewer than min_backends"
						       : "the shard is as large as the pool");
	else if (shape->whole[TIER_SPILL] && !shape->cell->dedicated)
		warn(survey,
		     "shard and spill cover every backend, so a tenant that crashes its backends can crash them all");
	if (more != size && more != count + 1)
		warn(survey,
		     "one backend more changes the shard size from %u to %u, which moves every tenant",
		     size, more);
	if (fewer != size && size != count)
		warn(survey,
		     "one backend fewer changes the shard size from %u to %u, which moves every tenant",
		     size, fewer);
}

/* Draws, in seats, and the shards with no member or with members in one zone only. */
struct sample {
	double draws[MAX_SERVICE_BACKENDS];
	uint32_t empty, one_zone;
};

static void take_sample(const struct survey *survey, struct sample *sample)
{
	const struct seat_group *group = &survey->shape->cell->primaries;
	uint32_t size = survey->shape->sizes[TIER_SHARD];
	CLEANUP(ranker_free)
	struct ranker *ranker =
		must(group_ranker(survey->model, survey->service, group, size, true));

	for (uint32_t i = 0; i < SAMPLES; i++) {
		const struct backend *first = NULL;
		uint16_t shard[MAX_LISTED];
		bool spread = false;

		ranker_rank(ranker, bucket_seed(i), group->first, shard);
		for (uint32_t j = 0; j < size; j++) {
			const struct backend *member = &survey->service->backends.at[shard[j]];

			sample->draws[shard[j]]++;
			if (member->vacant)
				continue;
			first = first ?: member;
			spread |= text_compare(first->zone, member->zone) != 0;
		}
		sample->empty += !first;
		sample->one_zone += first && !spread;
	}
}

static void survey_zone(struct survey *survey, const struct sample *sample,
			const struct backend *first)
{
	const struct seat_group *group = &survey->shape->cell->primaries;
	double draws = 0, weight = 0, total = 0;

	for (uint32_t seat = group->first; seat < group->first + group->count; seat++) {
		const struct backend *backend = &survey->service->backends.at[seat];
		bool inside = !strcmp(backend->zone, first->zone);

		if (inside && backend < first)
			return;
		draws += inside * sample->draws[seat];
		weight += inside * backend->weight;
		total += backend->weight;
	}

	double all = SAMPLES * survey->shape->sizes[TIER_SHARD], fair = all * weight / total;

	if (draws > MAX(OVERLOAD * fair, fair + 5 * sqrt(fair) + 5))
		warn(survey,
		     "the small zone %s has %.0f%% of the weight but draws %.0f%% of the load, %.1f times its share",
		     first->zone, 100 * weight / total, 100 * draws / all, draws / fair);
}

static void survey_members(struct survey *survey)
{
	const struct seat_group *group = &survey->shape->cell->primaries;
	const struct backend *first = &survey->service->backends.at[group->first];
	const struct backend *seated = NULL;
	bool vacancies = false, one_zone = true;

	for (const struct backend *backend = first; backend < first + group->count; backend++) {
		vacancies |= backend->vacant;
		if (backend->vacant)
			continue;
		seated = seated ?: backend;
		one_zone &= !text_compare(backend->zone, seated->zone);
	}
	if (!seated) {
		warn(survey, "every seat is vacant");
		return;
	}
	if (seated->zone && one_zone)
		warn(survey,
		     "all backends are in the zone %s, so one zone failure empties every shard",
		     seated->zone);
	if (survey->shape->whole[TIER_SHARD] || (one_zone && !vacancies))
		return;

	CLEANUP(free) struct sample *sample = NEW(struct sample, 1);

	take_sample(survey, sample);
	if (sample->empty)
		warn(survey, "%.3g%% of shards consist of vacant seats alone",
		     100.0 * sample->empty / SAMPLES);
	if (sample->one_zone && !one_zone)
		warn(survey,
		     "%.3g%% of shards lie in a single zone, so one zone failure empties them",
		     100.0 * sample->one_zone / SAMPLES);
	for (const struct backend *backend = first; !one_zone && backend < first + group->count;
	     backend++)
		survey_zone(survey, sample, backend);
}

static void survey_bound(struct survey *survey, const struct population *named)
{
	json_auto_t *violations = violations_list(named, VIOLATIONS_COUNTED);
	size_t count = json_array_size(violations);
	const json_t *tenants = json_object_get(json_array_get(violations, 0), "tenants");

	if (count)
		warn(survey,
		     "%s%zu pair%s of named tenants %s above max_overlap (%s and %s%s); `plan --salts` finds salts that meet it",
		     count == VIOLATIONS_COUNTED ? "at least " : "", count, plural(count),
		     count == 1 ? "is" : "are", json_string_value(json_array_get(tenants, 0)),
		     json_string_value(json_array_get(tenants, 1)), count == 1 ? "" : ", and more");
}

void warnings_of_limit(const struct model *model, const struct service *service,
		       const struct limit *limit, text_list *warnings)
{
	struct identity tenant;
	REPORT(ignored);

	if (limit->label.kind && (identify(model, service, limit->name, &tenant, &ignored) ||
				  !label_equal(&tenant.label, &limit->label)))
		texts_add(
			warnings,
			"%s: the %s on %s has no effect, since that is %s%s; `tenant release %s` removes it",
			service->name, limit->block ? "block" : "limit", limit->name,
			tenant.named ? "part of the tenant "
				     : "not one of the service's anonymous tenants",
			tenant.named ? tenant.named->name : "", limit->name);
}

/* A class that only pins a cell would repeat the service's warnings. */
static bool repeats_service(const struct service *service, const struct shape *shape)
{
	const struct shape *own = &service->shapes.at[shape->cell - service->cells.at];

	return shape != own && own->cell && !memcmp(own->sizes, shape->sizes, sizeof(own->sizes)) &&
	       own->policy->shard.percent == shape->policy->shard.percent;
}

void warnings_of_service(const struct placement *placement, const struct service *service,
			 text_list *warnings)
{
	struct survey survey = {placement->model, service, NULL, warnings};
	struct population named = population_of(placement, service, true);

	survey_bound(&survey, &named);
	for_each(limit, service->limits)
		warnings_of_limit(placement->model, service, limit, warnings);
	for_each(shape, service->shapes) {
		if (!shape->cell || repeats_service(service, shape))
			continue;
		survey.shape = shape;
		survey_size(&survey);
		survey_members(&survey);
	}
}

/* Rules are in order of kind, so each kind is reported once. */
static void warn_of_unread_tags(const struct model *model, text_list *warnings)
{
	bool known[LABEL_UDP_PAYLOAD + 1] = {[LABEL_IPV4] = true, [LABEL_IPV6] = true};

	for_each(service, model->services)
		known[service->identify.tag.from] = true;
	for_each(rule, model->rules) {
		const struct label *label = &rule->source->label;

		if (!known[label_kind(label)])
			texts_add(warnings,
				  "no service reads %s tags, so %s does not name the tenant %s",
				  tag_names[label_kind(label)], label_text(label),
				  rule->tenant->name);
		known[label_kind(label)] = true;
	}
}

void warnings_of_model(const struct placement *placement, text_list *warnings)
{
	for_each(service, placement->model->services)
		warnings_of_service(placement, service, warnings);
	warn_of_unread_tags(placement->model, warnings);
}
