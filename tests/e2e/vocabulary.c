/* Prints every command, option and configuration key that the programs know, with its kind. */
#include "cli/cli.h"
#include "model/schema.h"

static void print_keys(const struct type *type)
{
	while (type->item)
		type = type->item;
	for (const struct field *field = type->fields; field && field->name; field++) {
		printf("key %s\n", field->name);
		print_keys(field->type);
	}
}

int main(void)
{
	for (const struct command *command = commands; command->name; command++)
		printf("command %s\n", command->name);
	for (const struct cli_option *option = cli_options; option->name; option++)
		printf("option --%s\n", option->name);
	print_keys(&model_type);
	return 0;
}
