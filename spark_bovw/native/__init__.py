"""What the hot loops are built from: the compiler settings and a SIMD vector type."""
