// Stream capture, and the graphs that it builds.
#include "tests/gpu/driver/driver.h"

// A graph never changes after its capture, and its memory outlasts its handle, so it need not be copied.
struct CUgraphExec_st {
  Handle handle;
  CUgraph graph;
  WorkId last_launch;
};

CUresult break_capture(CUgraph capture, CUresult result, const char *cause) {
  capture->invalidated = true;
  return refuse(result, "%s during stream capture", cause);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  if (mode > CU_STREAM_CAPTURE_MODE_RELAXED) return refuse(CUDA_ERROR_INVALID_VALUE, "unknown mode %d", mode);
  if (stream == current->streams.items[0])
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
  if (stream->capture != NULL) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
  stream->capture = NEW(current->arena, struct CUgraph_st);
  *stream->capture = (struct CUgraph_st){
      .handle = {GRAPH, current}, .origin = stream, .mode = mode, .thread = pthread_self()};
  stream->last_captured = 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream->capture != NULL)
    *status =
        stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  *graph = NULL;
  CUgraph capture = stream->capture;
  if (capture == NULL) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  if (capture->origin != stream)
    return break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "a stream that joined later is ended");
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(capture->thread, pthread_self()))
    return refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
  capture->origin = NULL;
  capture->last = stream->last_captured;
  for (int index = 0; index < current->streams.count; index++)
    if (current->streams.items[index]->capture == capture) current->streams.items[index]->capture = NULL;
  if (capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (!reaches_all_work(capture))
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream's work was not joined to the first stream");
  *graph = capture;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(graph, GRAPH));
  if (flags != 0) return refuse(CUDA_ERROR_NOT_SUPPORTED, "flags are not implemented");
  *executable = NEW(current->arena, struct CUgraphExec_st);
  **executable = (struct CUgraphExec_st){.handle = {EXECUTABLE_GRAPH, current}, .graph = graph};
  graph->executable_count++;
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(executable, EXECUTABLE_GRAPH));
  return resolve_stream(&stream);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(executable, EXECUTABLE_GRAPH));
  TRY(resolve_stream(&stream));
  if (stream->capture != NULL)
    return break_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph is launched");
  // Launches of one executable graph never overlap, whatever their streams.
  stream->last = queue_join(&current->queue, stream->last, executable->last_launch);
  TRY(submit(stream, (Work){.kind = WORK_GRAPH, .graph = executable->graph}));
  executable->last_launch = stream->last;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(graph, GRAPH));
  graph->handle.kind = DESTROYED;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(executable, EXECUTABLE_GRAPH));
  executable->handle.kind = DESTROYED;
  executable->graph->executable_count--;
  return CUDA_SUCCESS;
}
