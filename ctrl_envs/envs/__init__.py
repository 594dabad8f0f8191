"""Problems as Gymnasium environments, and back."""
