"""Makes small requests, and prints how many milliseconds each took: URL COUNT new|kept|split."""

import http.client
import ssl
import sys
import time
from urllib.parse import urlsplit


def main() -> None:
    url, count, manner = urlsplit(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    if url.scheme == "https":
        context = ssl.create_default_context()
        connection: http.client.HTTPConnection = http.client.HTTPSConnection(
            url.netloc, context=context
        )
    else:
        connection = http.client.HTTPConnection(url.netloc)
    times = []
    for _ in range(count):
        start = time.perf_counter()
        if manner == "split":  # Two writes and then a read are what Nagle's algorithm stalls.
            connection.request("POST", "/posted", body=b"x" * 100)
        else:
            connection.request("GET", url.path)
        reply = connection.getresponse()
        if reply.status != 200 or not reply.read():
            raise SystemExit(f"{url.geturl()} answered {reply.status}")
        if manner == "new":
            connection.close()
        times.append((time.perf_counter() - start) * 1000)
    print(*times)


if __name__ == "__main__":
    main()
