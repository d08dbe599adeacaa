"""`preview` and `doctor`: looking at a pipeline's ends without changing them."""
