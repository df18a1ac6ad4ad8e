"""What a target says of itself, to compare a report with."""

import json
import sys
import threading


def spawn(function, *arguments, name=None):
    thread = threading.Thread(target=function, args=arguments, name=name or function.__name__)
    thread.daemon = True
    thread.start()
    return thread


def place(frame):
    code = frame.f_code
    return [getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno]


def places(frame):
    found = []
    while frame:
        found.append(place(frame))
        frame = frame.f_back
    return found


def threads():
    frames = sys._current_frames()
    others = (thread for thread in threading.enumerate() if thread is not threading.main_thread())
    return {thread.name: places(frames[thread.ident]) for thread in others}


def serve(view=threads):
    """Says that it is ready, and then answers each line of input with its view."""
    print("ready", flush=True)
    for _ in sys.stdin:
        print(json.dumps(view()), flush=True)
