"""``python -m genofactor``."""

from genofactor.cli.main import main

if __name__ == "__main__":
    main()
