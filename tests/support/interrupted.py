"""Runs conda, and sends it a signal just before its Nth step on disk inside a folder.

    python interrupted.py FOLDER SIGNAL N ARGUMENTS...

If N is 0, conda runs to the end, and this writes the name of each step to FOLDER/steps.
"""

import os
import signal
import sys

EVENTS = {"os.rename", "os.link", "os.symlink", "os.mkdir", "os.remove", "os.rmdir", "open", "subprocess.Popen"}

if __name__ == "__main__":
    from isolated_conda import isolate

    isolate()
    from conda.cli.main import main

    folder, name, number, *arguments = sys.argv[1:]
    steps = []

    def watch(event, details):
        reading = event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR)
        if event in EVENTS and not reading and folder in str(details[:2]):
            steps.append(event)
            if len(steps) == int(number):
                os.kill(os.getpid(), getattr(signal, name))

    sys.addaudithook(watch)
    status = main(*arguments)
    if number == "0":
        with open(os.path.join(folder, "steps"), "w") as file:  # noqa: PTH118, PTH123
            file.write(" ".join(steps))
    sys.exit(status)
