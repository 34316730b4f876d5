"""The trial of a GPU whose row has no measured rates: each path is checked, and timed.

`verdict` is the way in. A wrong kernel may corrupt, crash or hang whatever process runs it, so
`hold` leaves the GPU's work to `worker`, in a child process.
"""
