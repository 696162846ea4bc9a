/* The types whose value is one piece of text. */
#include "config/quantity.h"
#include "config/types.h"
#include "util/text.h"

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

int read_count(struct reader *reader, const struct type *type, const char *setting,
	       const struct node *node, void *value)
{
	uint64_t count = 0;

	if (need_scalar(reader, setting, node) ||
	    judge(reader, setting, node, count_parse(node->text, &count)))
		return -EINVAL;
	if (count < type->min || count > type->max)
		return refuse_at(reader->report, node->place,
				 "%s must be from %u to %u, not %.80s%s", setting, type->min,
				 type->max, node->text,
				 count || strcmp(setting, "weight") != 0
					 ? ""
					 : "; to stop new flows to a backend, drain it");
	*(uint32_t *)value = count;
	return 0;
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
