#include "base/texts.h"

#include <stdarg.h>

void texts_add(text_list *list, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	list_push(*list, must(vasprintf(&text, format, arguments) < 0 ? NULL : text));
	va_end(arguments);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void texts_add_new(text_list *list, const text_list *from, const text_list *known)
{
	text_list sorted = {0};

	for (uint32_t i = 0; known && i < known->count; i++)
		list_push(sorted, known->at[i]);
	list_sort(sorted, by_text);
	for_each(text, *from)
		if (!list_search(sorted, text, by_text))
			texts_add(list, "%s", *text);
	free(sorted.at);
}

void texts_clear(text_list *list)
{
	for_each(text, *list)
		free(*text);
	free(list->at);
	*list = (text_list){0};
}

json_t *texts_json(const text_list *list)
{
	json_t *array = json_array();

	for_each(text, *list)
		json_array_append_new(array, text_json(*text));
	return array;
}
