// Streams and events.
#include <stdlib.h>

#include "tests/gpu/driver/driver.h"

struct CUevent_st {
  Handle handle;
  bool timed, recorded;
  CUgraph capture;  // If the last record was captured; `work` is then in its queue.
  WorkId work;
};

CUstream create_stream(CUcontext context, bool blocking) {
  CUstream stream = NEW(context->arena, struct CUstream_st);
  *stream = (struct CUstream_st){.handle = {STREAM, context}, .blocking = blocking};
  APPEND(context->arena, context->streams, stream);
  return stream;
}

CUresult resolve_stream(CUstream *stream) {
  enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };
  if ((uintptr_t)*stream == PER_THREAD_STREAM)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "the per-thread default stream is not implemented");
  if ((uintptr_t)*stream <= LEGACY_STREAM) *stream = current->streams.items[0];
  return check_handle(*stream, STREAM);
}

// The legacy default stream and the blocking streams wait for each other.
static CUresult add_implicit_waits(CUstream stream) {
  CUstream legacy = current->streams.items[0];
  if (stream != legacy) {
    if (stream->blocking) stream->last = queue_join(&current->queue, stream->last, legacy->last);
    return CUDA_SUCCESS;
  }
  for (int index = 1; index < current->streams.count; index++) {
    CUstream other = current->streams.items[index];
    if (!other->blocking) continue;
    if (other->capture != NULL)
      return break_capture(other->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream is used");
    legacy->last = queue_join(&current->queue, legacy->last, other->last);
  }
  return CUDA_SUCCESS;
}

CUresult submit(CUstream stream, Work work) {
  CUgraph capture = stream->capture;
  if (capture != NULL) {
    if (capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    work.after[0] = stream->last_captured;
    stream->last_captured = queue_add(&capture->queue, work);
    return CUDA_SUCCESS;
  }
  CUresult result = add_implicit_waits(stream);
  if (result != CUDA_SUCCESS) {
    free(work.owned);
    return result;
  }
  work.after[0] = stream->last;
  stream->last = queue_add(&current->queue, work);
  return CUDA_SUCCESS;
}

CUresult finish_stream(CUstream stream) {
  if (stream->capture != NULL)
    return break_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                         "the host waits for the stream");
  if (stream == current->streams.items[0]) TRY(add_implicit_waits(stream));
  TRY(check_no_capture_forbids());
  return finish(stream->last);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  if (flags > CU_STREAM_NON_BLOCKING) return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags %u", flags);
  *stream = create_stream(current, flags == 0);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(stream, STREAM));
  stream->handle.kind = DESTROYED;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  return finish_stream(stream);
}

// Like cuEventQuery, this reports deferred work as not ready, but runs it so that polling ends.
CUresult cuStreamQuery(CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  bool ready = queue_is_done(&current->queue, stream->last);
  TRY(finish_stream(stream));
  return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_CONTEXT);
  for (int index = 0; index < current->streams.count; index++)
    if (current->streams.items[index]->capture != NULL) return finish_stream(current->streams.items[index]);
  return finish_everything();
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  if (flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
    return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags %u", flags);
  *event = NEW(current->arena, struct CUevent_st);
  **event = (struct CUevent_st){.handle = {EVENT, current}, .timed = !(flags & CU_EVENT_DISABLE_TIMING)};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(event, EVENT));
  event->handle.kind = DESTROYED;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(event, EVENT));
  TRY(resolve_stream(&stream));
  TRY(submit(stream, (Work){.kind = WORK_JOIN}));
  event->recorded = true;
  event->capture = stream->capture;
  event->work = stream->capture != NULL ? stream->last_captured : stream->last;
  return CUDA_SUCCESS;
}

static CUresult wait_for_captured_event(CUstream stream, CUevent event) {
  CUgraph capture = event->capture;
  if (capture->origin == NULL)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the event was last recorded in a capture that has ended");
  if (stream == current->streams.items[0])
    return break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                         "the default stream waits for an event");
  if (stream->capture == NULL) {
    stream->capture = capture;
    stream->last_captured = 0;
  }
  if (stream->capture != capture)
    return break_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                         "another capture's event is awaited");
  stream->last_captured = queue_join(&capture->queue, stream->last_captured, event->work);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_handle(event, EVENT));
  TRY(resolve_stream(&stream));
  if (flags != 0) return refuse(CUDA_ERROR_NOT_SUPPORTED, "flags are not implemented");
  if (event->capture != NULL) return wait_for_captured_event(stream, event);
  if (stream->capture != NULL && event->recorded)
    return break_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "an outside event is awaited");
  stream->last = queue_join(&current->queue, stream->last, event->work);
  return CUDA_SUCCESS;
}

static CUresult check_host_may_wait(CUevent event) {
  TRY(check_handle(event, EVENT));
  if (event->capture == NULL) return check_no_capture_forbids();
  if (event->capture->origin == NULL)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the event was last recorded in a capture");
  return break_capture(event->capture, CUDA_ERROR_CAPTURED_EVENT, "the host waits for a captured event");
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_host_may_wait(event));
  return finish(event->work);
}

CUresult cuEventQuery(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_host_may_wait(event));
  bool ready = queue_is_done(&current->queue, event->work);
  TRY(finish(event->work));
  return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

// Emulation says nothing about time, so each piece of work counts as a microsecond.
static CUresult measure_time(float *milliseconds, CUevent start, CUevent end) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_host_may_wait(start));
  TRY(check_host_may_wait(end));
  if (!start->timed || !end->timed || !start->recorded || !end->recorded)
    return refuse(CUDA_ERROR_INVALID_HANDLE, "an event is not timed, or was never recorded");
  if (!queue_is_done(&current->queue, start->work) || !queue_is_done(&current->queue, end->work))
    return CUDA_ERROR_NOT_READY;
  *milliseconds = (float)(end->work - start->work) / 1000;
  return CUDA_SUCCESS;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return measure_time(milliseconds, start, end);
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
  return measure_time(milliseconds, start, end);
}
