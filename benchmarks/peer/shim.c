/* The calls into VLFeat that ctypes cannot make, because its headers define them inline. */
#include <string.h>
#include <vl/dsift.h>
#include <vl/imopv.h>
#include <vl/mathop.h>

/* One scale of dense SIFT. Frames are x, y and contrast. Returns the number of descriptors. */
int dense_sift(const float *image, int width, int height, int bin_size, int step, int margin,
               double sigma, float *scratch, float *values, float *frames) {
  VlDsiftFilter *filter = vl_dsift_new_basic(width, height, step, bin_size);
  vl_dsift_set_bounds(filter, margin, margin, width - 1, height - 1);
  vl_dsift_set_flat_window(filter, 1);
  vl_dsift_set_window_size(filter, 1.5);
  vl_imsmooth_f(scratch, width, image, width, height, width, sigma, sigma);
  vl_dsift_process(filter, scratch);

  int count = vl_dsift_get_keypoint_num(filter);
  const VlDsiftKeypoint *points = vl_dsift_get_keypoints(filter);
  memcpy(values, vl_dsift_get_descriptors(filter), sizeof(float) * 128 * count);
  for (int i = 0; i < count; i++) {
    frames[3 * i] = points[i].x;
    frames[3 * i + 1] = points[i].y;
    frames[3 * i + 2] = points[i].norm;
  }
  vl_dsift_delete(filter);
  return count;
}

/* All pairs of rows of x and y; with y null, the symmetric matrix of x. */
void intersection(float *out, int length, const float *x, int x_count, const float *y, int y_count) {
  vl_eval_vector_comparison_on_all_pairs_f(out, length, x, x_count, y, y_count,
                                           vl_get_vector_comparison_function_f(VlKernelL1));
}
