"""Generated C on emulated Cortex-M boards."""
