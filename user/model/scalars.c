/* The types whose value is one piece of text. */
#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "model/types.h"

enum { MAX_NAME_BYTES = 128 };

static int need_scalar(struct reader *reader, const char *setting, const struct node *node)
{
	if (node->kind == NODE_SCALAR)
		return 0;
	return refuse_at(reader->report, node->place,
			 node->kind == NODE_NULL   ? "%s has no value"
			 : node->kind == NODE_LIST ? "%s takes one value, not a list"
						   : "%s takes one value, not a mapping",
			 setting);
}

static int judge(struct reader *reader, const char *setting, const struct node *node,
		 const char *problem)
{
	if (!problem)
		return 0;
	return refuse_at(reader->report, node->place, "%s: \"%.80s\" %s", setting, node->text,
			 problem);
}

static int read_number(struct reader *reader, const struct type *type, const char *setting,
		       const struct node *node, uint64_t *count)
{
	const char *hint = !strcmp(setting, "weight") ? "; to stop new flows to a backend, drain it"
			   : type->read == read_rate
				   ? "; \"unlimited\" lifts a budget, and a block stops a tenant"
				   : "";

	if (need_scalar(reader, setting, node) ||
	    judge(reader, setting, node, count_parse(node->text, count)))
		return -EINVAL;
	if (*count < type->min || *count > type->max)
		return refuse_at(reader->report, node->place,
				 "%s must be from %" PRIu64 " to %" PRIu64 ", not %.80s%s", setting,
				 type->min, type->max, node->text, *count ? "" : hint);
	return 0;
}

int read_count(struct reader *reader, const struct type *type, const char *setting,
	       const struct node *node, void *value)
{
	uint64_t count = 0;
	int error = read_number(reader, type, setting, node, &count);

	if (!error)
		*(uint32_t *)value = count;
	return error;
}

int read_rate(struct reader *reader, const struct type *type, const char *setting,
	      const struct node *node, void *value)
{
	if (node->kind != NODE_SCALAR || strcasecmp(node->text, "unlimited") != 0)
		return read_number(reader, type, setting, node, value);
	*(uint64_t *)value = UNLIMITED;
	return 0;
}

json_t *write_rate(const struct type *type UNUSED, const void *value)
{
	uint64_t rate = *(const uint64_t *)value;

	return rate == UNLIMITED ? json_string("unlimited") : json_integer((json_int_t)rate);
}

json_t *write_count(const struct type *type UNUSED, const void *value)
{
	return json_integer(*(const uint32_t *)value);
}

int read_spill(struct reader *reader, const struct type *type, const char *setting,
	       const struct node *node, void *value)
{
	if (node->kind != NODE_SCALAR || strcasecmp(node->text, "all") != 0)
		return read_count(reader, type, setting, node, value);
	*(uint32_t *)value = SPILL_ALL;
	return 0;
}

json_t *write_spill(const struct type *type, const void *value)
{
	return *(const uint32_t *)value == SPILL_ALL ? json_string("all")
						     : write_count(type, value);
}

int read_duration(struct reader *reader, const struct type *type, const char *setting,
		  const struct node *node, void *value)
{
	uint64_t milliseconds = 0;

	if (need_scalar(reader, setting, node) ||
	    judge(reader, setting, node, duration_parse(node->text, &milliseconds)))
		return -EINVAL;
	if (milliseconds < type->min || milliseconds > type->max)
		return refuse_at(reader->report, node->place, "%s must be from %s to %s, not %.80s",
				 setting, duration_text(type->min), duration_text(type->max),
				 node->text);
	*(uint32_t *)value = milliseconds;
	return 0;
}

json_t *write_duration(const struct type *type UNUSED, const void *value)
{
	return json_string(duration_text(*(const uint32_t *)value));
}

int read_choice(struct reader *reader, const struct type *type, const char *setting,
		const struct node *node, void *value)
{
	char known[200] = "";

	if (need_scalar(reader, setting, node))
		return -EINVAL;
	for (uint32_t i = type->min; type->choices[i]; i++) {
		size_t used = strlen(known);

		if (!strcasecmp(node->text, type->choices[i])) {
			*(uint32_t *)value = i;
			return 0;
		}
		snprintf(known + used, sizeof(known) - used, "%s%s",
			 !used			? ""
			 : type->choices[i + 1] ? ", "
						: " or ",
			 type->choices[i]);
	}
	return refuse_at(reader->report, node->place, "%s must be %s, not \"%.80s\"", setting,
			 known, node->text);
}

json_t *write_choice(const struct type *type, const void *value)
{
	return json_string(type->choices[*(const uint32_t *)value]);
}

int read_flag(struct reader *reader, const struct type *type UNUSED, const char *setting,
	      const struct node *node, void *value)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};

	if (need_scalar(reader, setting, node))
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(node->text, words[i])) {
			*(bool *)value = i % 2;
			return 0;
		}
	}
	return judge(reader, setting, node, "is neither true nor false");
}

json_t *write_flag(const struct type *type UNUSED, const void *value)
{
	return json_boolean(*(const bool *)value);
}

int read_option(struct reader *reader, const struct type *type, const char *setting,
		const struct node *node, void *value)
{
	bool flag = false;
	int error = read_flag(reader, type, setting, node, &flag);

	*(uint32_t *)value = flag;
	return error;
}

json_t *write_option(const struct type *type UNUSED, const void *value)
{
	return json_boolean(*(const uint32_t *)value);
}

int read_time(struct reader *reader, const struct type *type UNUSED, const char *setting,
	      const struct node *node, void *value)
{
	return need_scalar(reader, setting, node)
		       ?: judge(reader, setting, node, time_parse(node->text, value));
}

json_t *write_time(const struct type *type UNUSED, const void *value)
{
	return json_string(time_text(*(const uint64_t *)value));
}

/* 200, 2xx or 200-299. */
int read_status(struct reader *reader, const struct type *type UNUSED, const char *setting,
		const struct node *node, void *value)
{
	struct status_range *range = value;
	char *end;

	if (need_scalar(reader, setting, node))
		return -EINVAL;

	unsigned long first = strtoul(node->text, &end, 10), last = first;

	if (first < 10 && !strcasecmp(end, "xx")) {
		first *= 100;
		last = first + 99;
		end += 2;
	} else if (end[strspn(end, " ")] == '-') {
		last = strtoul(strchr(end, '-') + 1, &end, 10);
	}
	*range = (struct status_range){first, last};
	return judge(reader, setting, node,
		     *end || first < 100 || last < first || last > 599
			     ? "is not an HTTP status such as 200, 2xx or 200-399"
			     : NULL);
}

json_t *write_status(const struct type *type UNUSED, const void *value)
{
	const struct status_range *range = value;

	return range->first == range->last ? json_integer(range->first)
					   : json_sprintf("%u-%u", range->first, range->last);
}

int read_text(struct reader *reader, const struct type *type UNUSED, const char *setting,
	      const struct node *node, void *value)
{
	if (need_scalar(reader, setting, node))
		return -EINVAL;
	*(const char **)value = node->text;
	return 0;
}

json_t *write_text(const struct type *type UNUSED, const void *value)
{
	return json_string(*(const char *const *)value);
}

const char *name_problem(const char *text)
{
	size_t length = strlen(text);

	if (!length)
		return "is empty";
	if (length > MAX_NAME_BYTES)
		return "is longer than the limit of 128 bytes";
	if (text_has_control(text))
		return "holds a control character";
	if (text[0] == ' ' || text[length - 1] == ' ')
		return "starts or ends with a space";
	if (!strcmp(text, "<<"))
		return "is YAML's merge key";
	return text[0] == '-' ? "starts with \"-\", as an option does" : NULL;
}

int read_name(struct reader *reader, const struct type *type, const char *setting,
	      const struct node *node, void *value)
{
	return need_scalar(reader, setting, node)
		       ?: judge(reader, setting, node, name_problem(node->text))
				  ?: read_text(reader, type, setting, node, value);
}

int read_label(struct reader *reader, const struct type *type, const char *setting,
	       const struct node *node, void *value)
{
	struct located located = {.place = node->place};
	char text[128];

	if (need_scalar(reader, setting, node))
		return -EINVAL;
	if (strlen(node->text) >= sizeof(text))
		return judge(reader, setting, node, "is too long");
	snprintf(text, sizeof(text), "%s", node->text);
	if (judge(reader, setting, node, type->parse(text_trim(text), &located.label)))
		return -EINVAL;
	*(struct located *)value = located;
	return 0;
}

json_t *write_label(const struct type *type UNUSED, const void *value)
{
	return json_string(label_text(value));
}

json_t *write_endpoint(const struct type *type UNUSED, const void *value)
{
	return json_string(endpoint_text(value));
}
