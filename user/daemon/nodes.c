/* `push` and `fleet`. */
#include "daemon/commands.h"
#include "daemon/fleet.h"

static int need_fleet(struct call *call)
{
	return call->daemon->fleet ? 0
				   : refuse(call->report,
					    "this daemon is in no fleet: its file has no \"etcd\"");
}

int serve_push(struct call *call)
{
	const char *text = request_text(call->request, "model") ?: "";
	CLEANUP(model_release) struct model *file = NULL;

	call->report->file = NULL;
	if (need_fleet(call) ||
	    ASIDE(config_parse_shared(text, strlen(text), node_settings(call->daemon), &file,
				      call->report)))
		return -EINVAL;
	return call_replace_file(call, file, FROM_PUSH);
}

/* That of most nodes among those that have the generation and the key. */
static const char *usual_fingerprint(json_t *nodes, uint64_t generation)
{
	const char *usual = NULL, *id, *other_id;
	json_t *node, *other;
	uint32_t most = 0;

	json_object_foreach(nodes, id, node) {
		uint32_t count = 0;

		json_object_foreach(nodes, other_id, other)
			count += integer_at(other, "generation") == (json_int_t)generation &&
				 !flag_at(other, "wrong_key") &&
				 !text_compare(text_at(node, "fingerprint"),
					       text_at(other, "fingerprint"));
		usual = count > most ? text_at(node, "fingerprint") : usual;
		most = MAX(most, count);
	}
	return usual;
}

/* NULL if the node agrees with etcd and with the others. */
static const char *disagreement(const json_t *node, uint64_t generation, const char *usual)
{
	if (flag_at(node, "wrong_key"))
		return "it has another key";
	if (text_at(node, "refusal"))
		return text_at(node, "refusal");
	if (integer_at(node, "generation") != (json_int_t)generation)
		return "it has another generation";
	if (text_compare(text_at(node, "fingerprint"), usual))
		return "it places tenants differently";
	return flag_at(node, "alive") ? NULL : "it has fallen silent; these are its last figures";
}

/* Entries come from etcd, where anyone may have written anything. */
static json_t *describe_node(const char *id, const json_t *node, const char *problem, bool self)
{
	const char *withdrawn = text_at(node, "withdrawn");

	return json_pack("{so so sI so sb sb sb so so}", "name",
			 text_json(text_at(node, "name") ?: id), "id", text_json(id), "generation",
			 integer_at(node, "generation"), "fingerprint",
			 text_json(text_at(node, "fingerprint") ?: ""), "self", self, "alive",
			 flag_at(node, "alive"), "agrees", !problem, "problem",
			 problem ? text_json(problem) : json_null(), "withdrawn",
			 withdrawn ? text_json(withdrawn) : json_null());
}

/* A node that runs would only write its entry again. */
static int forget_silent(struct call *call, json_t *nodes, const char *name)
{
	uint32_t found = 0;
	const char *id;
	json_t *node;
	void *next;

	json_object_foreach_safe(nodes, next, id, node) {
		if (flag_at(node, "alive") ||
		    (text_compare(text_at(node, "name"), name) && strcmp(id, name) != 0))
			continue;
		if (ASIDE(nodes_forget(call->daemon->fleet->etcd, id, call->report)))
			return -EIO;
		json_object_del(nodes, id);
		found++;
	}
	return found ? 0 : refuse(call->report, "no silent node is called \"%.80s\"", name);
}

int serve_fleet(struct call *call)
{
	const struct fleet *fleet = call->daemon->fleet;
	const char *forget = request_text(call->request, "forget"), *id;
	json_auto_t *nodes = NULL, *list = json_array();
	json_t *node;
	bool agree = true;

	if (need_fleet(call) || fleet_catch_up(call->daemon, call->report) ||
	    ASIDE(nodes_list(fleet->etcd, &nodes, call->report)) ||
	    (forget && forget_silent(call, nodes, forget)))
		return -EINVAL;

	uint64_t generation = fleet->latest == fleet->edition.revision ? fleet->edition.generation
								       : fleet->highest;
	const char *usual = usual_fingerprint(nodes, generation);

	json_object_foreach(nodes, id, node) {
		const char *problem = disagreement(node, generation, usual);

		agree &= !problem;
		json_array_append_new(list,
				      describe_node(id, node, problem, !strcmp(id, fleet->id)));
	}
	return json_object_update_new(call->result,
				      json_pack("{sI sb sO}", "generation", (json_int_t)generation,
						"agree", agree, "nodes", list))
		       ? out_of_memory(call->report)
		       : 0;
}
