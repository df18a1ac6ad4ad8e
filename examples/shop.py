"""The service that scripts/demo dumps. Usage: shop.py PID, whose descendants may trace it.

Its event loop waits for a lock. The thread with that lock waits for a script to end, and the script
for the event loop to read its output.
"""

import asyncio
import ctypes
import os
import subprocess
import sys
import threading
from pathlib import Path

PR_SET_PTRACER = 0x59616D61
INVOICE = Path(__file__).with_name("invoice.sh")

ledger = threading.RLock()
invoice_begun = threading.Event()


def admit_tracer() -> None:
    """Only Yama asks for this, and only if stackdump is not run as root."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, int(sys.argv[1]), 0, 0, 0)


def send_invoice(mail: int) -> None:
    with ledger:
        invoice_begun.set()
        subprocess.run(["bash", INVOICE], stdout=mail, preexec_fn=admit_tracer, check=True)


async def deliver_mail(outbox: int) -> None:
    has_mail = asyncio.Event()
    asyncio.get_running_loop().add_reader(outbox, has_mail.set)
    while await has_mail.wait():
        has_mail.clear()
        os.read(outbox, 4096)


async def check_out(mail: int) -> None:
    threading.Thread(target=send_invoice, args=[mail], name="invoices").start()
    invoice_begun.wait()
    print("ready", flush=True)
    with ledger:
        print("sold")


async def main() -> None:
    outbox, mail = os.pipe()
    await asyncio.gather(deliver_mail(outbox), check_out(mail))


admit_tracer()
asyncio.run(main())
