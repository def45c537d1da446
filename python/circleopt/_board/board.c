/* Start-up, files and counters of QEMU's MPS2 and MPS3 boards. The emulator exits with what main returns.
 *
 * QEMU loads the program straight into RAM that is zero, so start-up has nothing to copy or to clear. Files go through
 * semihosting. emulator.py defines BOARD_FPGAIO, the address of the counters. */
#include "board.h"

#include <stdint.h>
#include <string.h>

#define REGISTER(address) (*(volatile uint32_t*)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define FAULT_STATUS REGISTER(0xE000ED28)
#define CENTISECONDS REGISTER(BOARD_FPGAIO + 0x14)
#define TICKS REGISTER(BOARD_FPGAIO + 0x18)

enum { SYS_OPEN = 1, SYS_CLOSE = 2, SYS_WRITE0 = 4, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ = 1, MODE_WRITE = 5, APPLICATION_EXIT = 0x20026 };
static const uint32_t STACK_PAINT = 0xC5A3E19Bu;

extern uint32_t stack_limit[], stack_top[]; /* From board.ld. */
int main(void);

static int32_t semihost(int32_t operation, const void* argument) {
  register int32_t r0 __asm__("r0") = operation;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

__attribute__((noreturn)) static void finish(int status) {
  const uint32_t arguments[] = {APPLICATION_EXIT, (uint32_t)status};
  for (;;) semihost(SYS_EXIT_EXTENDED, arguments);
}

__attribute__((noreturn)) static void fail(const char* problem, const char* detail) {
  semihost(SYS_WRITE0, problem);
  semihost(SYS_WRITE0, detail);
  finish(1);
}

static void transfer(int32_t operation, const char* name, const void* data, size_t size) {
  const uintptr_t request[] = {(uintptr_t)name, operation == SYS_READ ? MODE_READ : MODE_WRITE, strlen(name)};
  const int32_t file = semihost(SYS_OPEN, request);
  const uintptr_t arguments[] = {(uintptr_t)file, (uintptr_t)data, size};
  if (file < 0 || (size > 0 && semihost(operation, arguments) != 0))
    fail(operation == SYS_READ ? "cannot read " : "cannot write ", name);
  semihost(SYS_CLOSE, arguments);
}

void board_read(const char* name, void* data, size_t size) { transfer(SYS_READ, name, data, size); }
void board_write(const char* name, const void* data, size_t size) { transfer(SYS_WRITE, name, data, size); }

/* One copy of this code times both calls, so that its own instructions cancel. */
__attribute__((noipa)) static uint32_t ticks_of(void (*function)(void)) {
  const uint32_t start = TICKS;
  function();
  return TICKS - start;
}

static void nothing(void) {}

void board_measure(const char* name, void (*function)(void)) {
  volatile uint32_t *word, *top;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  const uint32_t idle_ticks = ticks_of(nothing);
  for (word = stack_limit; word < top; ++word) *word = STACK_PAINT;
  const uint32_t start = CENTISECONDS;
  const uint32_t ticks = ticks_of(function);
  const uint32_t centiseconds = CENTISECONDS - start;
  for (word = stack_limit; word < top && *word == STACK_PAINT;) ++word;
  if (word == stack_limit) fail("stack overflow", "");
  const uint32_t cost[] = {idle_ticks, ticks, centiseconds, (uint32_t)(top - word) * sizeof *word};
  board_write(name, cost, sizeof cost);
}

void board_reset(void) {
  COPROCESSOR_ACCESS |= 0xFu << 20; /* Allows floating-point and Helium instructions. */
  __asm__ volatile("dsb\n isb" ::: "memory");
  finish(main());
}

static void fault(void) {
  char digits[9] = {0};
  for (int i = 0; i < 8; ++i) digits[i] = "0123456789abcdef"[FAULT_STATUS >> (28 - 4 * i) & 15];
  fail("hard fault, with CFSR 0x", digits);
}

/* Every other fault is disabled, and so becomes a hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*reset)(void);
  void (*non_maskable_interrupt)(void);
  void (*hard_fault)(void);
} vectors = {stack_top, board_reset, fault, fault};
