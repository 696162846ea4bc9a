/* Preloaded into the daemon: its XDP program reaches the kernel with a fault in it. */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

long spoiling_syscall(long number, ...) __asm__("syscall");

/* The first instruction that takes one slot comes to read a register that nothing has set. */
static void spoil(const union bpf_attr *load)
{
	struct bpf_insn *instruction;

	if (strcmp(load->prog_name, "shardlb") != 0)
		return;
	memcpy(&instruction, &load->insns, sizeof(load->insns));
	while (instruction->code == (BPF_LD | BPF_IMM | BPF_DW))
		instruction += 2;
	*instruction = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_X, .src_reg = BPF_REG_9};
}

long spoiling_syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	void *words[6];
	va_list arguments;

	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(arguments, void *);
	va_end(arguments);
	if (number == SYS_bpf && (int)(long)words[0] == BPF_PROG_LOAD)
		spoil(words[1]);
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
