"""Calls a URL with the token in $API_TOKEN, as any API client would."""

import os
import sys
from urllib.error import URLError
from urllib.request import Request, urlopen


def main() -> None:
    token = os.environ["API_TOKEN"]
    print("my token is", token)
    try:
        with urlopen(Request(sys.argv[1], headers={"Authorization": f"Bearer {token}"})) as reply:
            print("the API says:", reply.read().decode())
    except URLError as error:
        raise SystemExit(f"the call failed: {error.reason}") from None


if __name__ == "__main__":
    main()
