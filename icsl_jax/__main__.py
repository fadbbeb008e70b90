"""`python -m icsl_jax`, the same as `icsl`."""

from icsl_jax.cli.app import main

if __name__ == "__main__":
    main()
