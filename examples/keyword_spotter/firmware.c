/* Firmware around the compiled keyword spotter. It hears the test clips a few frames at a time, and counts those that
 * it gets right. Under QEMU, semihosting gives it the host's files in the place of a microphone. It builds for a host
 * too. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kws.h"

static unsigned char arena[KWS_ARENA_BYTES] __attribute__((aligned(16)));

/* The file, at its first element. Bytes 8 and 9 of a .npy file give the length of the header that follows them. */
static FILE* open_array(const char* name) {
  unsigned char start[10];
  FILE* file = fopen(name, "rb");
  if (!file || fread(start, sizeof start, 1, file) != 1 || fseek(file, start[8] + 256 * start[9], SEEK_CUR) != 0) {
    printf("cannot read %s\n", name);
    exit(1);
  }
  return file;
}

static int8_t quantized(float value) {
  const long steps = lroundf(value / KWS_INPUT0_SCALE) + KWS_INPUT0_ZERO_POINT;
  return (int8_t)(steps < -128 ? -128 : steps > 127 ? 127 : steps);
}

/* The class of the next clip. */
static int listen(FILE* microphone) {
  float features[KWS_INPUT0_COUNT];
  int8_t input[KWS_INPUT0_COUNT];
  int8_t scores[KWS_OUTPUT0_COUNT];
  kws_reset(arena);
  for (int frame = 0; frame < KWS_CLIP_FRAMES; frame += KWS_FRAMES) {
    if (fread(features, sizeof features, 1, microphone) != 1) return -1;
    for (int i = 0; i < KWS_INPUT0_COUNT; ++i) input[i] = quantized(features[i]);
    kws_run(arena, input, scores);
  }
  int best = 0;
  for (int i = 1; i < KWS_OUTPUT0_COUNT; ++i) best = scores[i] > scores[best] ? i : best;
  return best;
}

int main(void) {
  FILE* microphone = open_array("test.npy");
  FILE* labels = open_array("labels.npy");
  int clips = 0;
  int right = 0;
  for (int32_t label; fread(&label, sizeof label, 1, labels) == 1; ++clips) right += listen(microphone) == label;
  printf("%d of %d clips right\n", right, clips);
  return 0;
}

#ifdef __ARM_ARCH_7EM__
/* At reset the core reads its stack pointer and its first instruction's address from here. _start is the C library's.
 */
void _start(void);
static const struct {
  uintptr_t stack;
  void (*reset)(void);
} vectors __attribute__((section(".vectors"), used)) = {0x20010000, _start};
#endif
