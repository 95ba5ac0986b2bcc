"""Finds and fetches a broker's web page."""

import re
import ssl
import urllib.error
import urllib.request


def page_of(broker):
    found = broker.until("its page", lambda: re.search(r"page is at (\S+/)(\S*)\n", broker.log()))
    return found[1], found[2].removeprefix("#key=")


def fetch(url, token=None, method="GET", trusted=None):
    context = ssl.create_default_context(cafile=trusted)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.check_hostname = False
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        with opener.open(urllib.request.Request(url, headers=headers, method=method)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
