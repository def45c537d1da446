/* The whole program lies in the board's largest RAM, which emulator.py names by memory_start and memory_bytes. */
ENTRY(board_reset)

SECTIONS {
  .vectors 0 : { KEEP(*(.vectors)) }
  .text memory_start : { *(.text .text.*) }
  .rodata : { *(.rodata .rodata.*) }
  .ARM.exidx : { *(.ARM.exidx .ARM.exidx.*) }
  .data : ALIGN(4K) { *(.data .data.*) } /* QEMU is slow to write to a page that holds code. */
  .bss : ALIGN(4K) { *(.bss .bss.* COMMON) }

  stack_top = memory_start + memory_bytes;
  stack_limit = stack_top - 64K;
  ASSERT(. <= stack_limit, "the program does not fit in the board's memory")
}
